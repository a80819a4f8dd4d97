//! Constants in the forms that kernels want, made once and shared by all the stages that use them.

use std::any::{Any, TypeId};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::tensor::{DType, Tensor};

/// Something made from a constant.
#[derive(Debug)]
pub(super) struct Prepared<T> {
    form: T,
    /// Keeps the addresses in the key from being given to other data.
    _sources: Vec<Tensor>,
}

impl<T: AsRef<[u8]> + Send + Sync + 'static> Prepared<T> {
    /// The form's bytes, which keep it in the cache.
    pub fn share(self: Arc<Self>) -> Bytes {
        struct Owner<T>(Arc<Prepared<T>>);
        impl<T: AsRef<[u8]>> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.form.as_ref()
            }
        }
        Bytes::from_owner(Owner(self))
    }
}

impl<T> Deref for Prepared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.form
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    address: usize,
    len: usize,
    dtype: DType,
    form: TypeId,
    variant: Vec<usize>,
}

/// A form lives for as long as some step holds it.
#[derive(Debug, Default)]
pub(super) struct Weights {
    forms: FxHashMap<Key, Weak<dyn Any + Send + Sync>>,
    /// How many were in use when the others were last forgotten.
    kept: usize,
}

impl Weights {
    /// Like [`prepare`](Self::prepare), for a form that also depends on further constants.
    pub fn prepare_from<T: Send + Sync + 'static>(
        &mut self,
        (source, others): (&Tensor, &[Option<&Tensor>]),
        variant: &[usize],
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<Prepared<T>>> {
        let addresses = others
            .iter()
            .flat_map(|other| other.map_or([0, 0], |other| [other.bytes().as_ptr().addr(), other.byte_len()]));
        let sources = || [source].into_iter().chain(others.iter().copied().flatten()).cloned().collect();
        self.find_or_make(source, addresses.chain(variant.iter().copied()).collect(), || {
            Some(Prepared { form: make()?, _sources: sources() })
        })
    }

    /// A form of a constant, such as packed weights, that is made once for all input shapes.
    /// `variant` must tell apart all the forms of type `T` that can be made from the same bytes.
    pub fn prepare<T: Send + Sync + 'static>(
        &mut self,
        source: &Tensor,
        variant: &[usize],
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<Prepared<T>>> {
        self.prepare_from((source, &[]), variant, make)
    }

    fn find_or_make<T: Send + Sync + 'static>(
        &mut self,
        source: &Tensor,
        variant: Vec<usize>,
        make: impl FnOnce() -> Option<Prepared<T>>,
    ) -> Option<Arc<Prepared<T>>> {
        let (address, len) = (source.bytes().as_ptr().addr(), source.byte_len());
        let key = Key { address, len, dtype: source.dtype(), form: TypeId::of::<T>(), variant };
        if let Some(found) = self.forms.get(&key).and_then(Weak::upgrade) {
            return found.downcast().ok();
        }
        let prepared = Arc::new(make()?);
        if self.forms.len() > 2 * self.kept {
            self.forms.retain(|_, form| form.strong_count() > 0);
            self.kept = self.forms.len();
        }
        self.forms.insert(key, Arc::downgrade(&prepared) as _);
        Some(prepared)
    }
}

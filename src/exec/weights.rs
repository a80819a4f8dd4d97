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
    /// Keeps the address in the key from being given to other data.
    _source: Tensor,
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
pub(super) struct Weights(FxHashMap<Key, Weak<dyn Any + Send + Sync>>);

impl Weights {
    /// A form of a constant, such as packed weights, that is made once for all input shapes.
    /// `variant` must tell apart all the forms of type `T` that can be made from the same bytes.
    pub fn prepare<T: Send + Sync + 'static>(
        &mut self,
        source: &Tensor,
        variant: &[usize],
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<Prepared<T>>> {
        let (address, len) = (source.bytes().as_ptr().addr(), source.byte_len());
        let key = Key { address, len, dtype: source.dtype(), form: TypeId::of::<T>(), variant: variant.to_vec() };
        if let Some(found) = self.0.get(&key).and_then(Weak::upgrade) {
            return found.downcast().ok();
        }
        let prepared = Arc::new(Prepared { form: make()?, _source: source.clone() });
        self.0.insert(key, Arc::downgrade(&prepared) as _);
        Some(prepared)
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, form| form.strong_count() > 0);
    }
}

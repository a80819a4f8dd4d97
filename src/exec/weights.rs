//! Constants in the forms that kernels want, made once and shared by all the stages that use them.

use std::any::{Any, TypeId};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use crate::tensor::Tensor;

/// Something made from a constant.
#[derive(Debug)]
pub(super) struct Prepared<T> {
    form: T,
    /// Keeps the address in the key from being given to other data.
    _source: Tensor,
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
    form: TypeId,
    variant: Vec<usize>,
}

/// A form lives for as long as some step holds it.
#[derive(Debug, Default)]
pub(super) struct Weights(FxHashMap<Key, Weak<dyn Any + Send + Sync>>);

impl Weights {
    /// `variant` must tell apart all the forms of type `T` that can be made from the same bytes.
    pub fn prepare<T: Send + Sync + 'static>(
        &mut self,
        source: &Tensor,
        variant: &[usize],
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<Prepared<T>>> {
        let (address, len) = (source.bytes().as_ptr().addr(), source.byte_len());
        let key = Key { address, len, form: TypeId::of::<T>(), variant: variant.to_vec() };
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

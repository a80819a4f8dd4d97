//! Operators on images and volumes, laid out as batch, channels, and then the spatial axes.

pub(in crate::ops) mod conv;
pub(in crate::ops) mod pool;
pub(in crate::ops) mod regions;
pub(in crate::ops) mod resize;
pub(in crate::ops) mod sample;
pub(in crate::ops::compute) mod window;

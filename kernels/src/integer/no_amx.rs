//! What stands in for Intel's matrix extensions on other systems.

pub(super) enum Tiles {}

#[cfg(target_arch = "x86_64")]
pub(crate) fn is_available() -> bool {
    false
}

impl Tiles {
    pub fn configure() -> Option<Tiles> {
        None
    }

    pub fn multiply(&self, _: (&[u8], usize, usize), _: (&[i32], usize), _: &mut [i32], _: *const [i32]) {
        match *self {}
    }
}

//! From what a tool's work came to, to what the guest is given.

use crate::trust::Scrubber;

/// Whatever came from outside the host may hold a secret that the host sent there.
pub(in crate::sandbox) trait Reply {
    type Given;

    fn given(self, scrubber: impl FnOnce() -> Scrubber) -> Self::Given;
}

/// A reply from the host's own storage, which must reach the guest byte for byte.
pub(in crate::sandbox) struct Verbatim<T>(pub T);

impl Reply for () {
    type Given = ();

    fn given(self, _: impl FnOnce() -> Scrubber) {}
}

impl<T> Reply for Verbatim<T> {
    type Given = T;

    fn given(self, _: impl FnOnce() -> Scrubber) -> T {
        self.0
    }
}

//! The tests' component that exports functions of its own, and no handler.

use exports::tests::shapes::forms::{self, Sample};

wit_bindgen::generate!({ path: "wit", world: "shapes" });

struct Shapes;

export!(Shapes);

impl Guest for Shapes {
    fn divide(dividend: i32, divisor: i32) -> Result<i32, String> {
        dividend.checked_div(divisor).ok_or_else(|| format!("cannot divide by {divisor}"))
    }

    fn ratio(of: f64, to: f64) -> f64 {
        of / to
    }
}

impl forms::Guest for Shapes {
    type Counter = Self;

    fn mirror(sample: Sample) -> Sample {
        sample
    }
}

impl forms::GuestCounter for Shapes {
    fn new() -> Self {
        Self
    }
}

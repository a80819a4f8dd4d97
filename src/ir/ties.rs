//! Which axes of a model's inputs must have one size, because they have one name.

use rustc_hash::FxHashSet;

use super::{DimSize, Model};

/// What some exporters write for an unknown size.
const PLACEHOLDERS: [&str; 5] = ["", "?", "*", "-1", "None"];

/// Tells the names that stand for one size from those that only say that an axis is open.
///
/// A name that one input repeats, as in `[1, 3, dynamic, dynamic]`, is of the second kind. It ties nothing in other
/// inputs either, since there is no telling which of the two axes they would follow.
#[derive(Clone, Debug, Default)]
pub struct TiedAxes {
    repeated: FxHashSet<String>,
}

impl TiedAxes {
    /// Reads the declared inputs of the main graph.
    pub fn of(model: &Model) -> TiedAxes {
        let mut repeated = FxHashSet::default();
        for shape in model[model.main()].inputs().iter().filter_map(|port| port.info.tensor()?.shape.as_ref()) {
            let mut seen = FxHashSet::default();
            for dim in shape {
                if let DimSize::Param(name) = &dim.size
                    && !seen.insert(name)
                {
                    repeated.insert(name.clone());
                }
            }
        }
        TiedAxes { repeated }
    }

    /// The name that an axis shares with all that must be as long. `None` if the axis is fixed, or free of the others.
    pub fn name<'a>(&self, size: &'a DimSize) -> Option<&'a str> {
        match size {
            DimSize::Param(name) if !PLACEHOLDERS.contains(&name.as_str()) && !self.repeated.contains(name) => {
                Some(name)
            }
            _ => None,
        }
    }
}

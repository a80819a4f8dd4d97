//! Methods of the graph that add one operator: each works out the result's shape, and picks one of the spellings
//! that the graph's opset allows.

mod elementwise;
mod layers;
mod measure;
mod movement;
mod window;

pub use movement::Cut;
pub use window::Window;

//! What this repository's own crates, tests and benchmarks need beyond the public API.
//!
//! Nothing here is promised to last: any release may change it.

//! The answers to `plan`, `top` and `doctor`. Nothing here changes what runs.

pub mod costs;
pub mod doctor;
pub mod plan;

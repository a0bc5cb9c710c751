//! The promises, while things go wrong.

mod clients;
mod every_step;
mod formats;
mod model;
mod shortages;

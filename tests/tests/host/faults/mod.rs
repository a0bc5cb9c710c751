//! The promises, while things go wrong.

mod clients;
mod every_step;
mod formats;
mod kept_state;
mod model;
mod shortages;

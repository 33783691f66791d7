//! The store against the model.

mod features;
mod plain;
mod support;

//! Where the extensions meet.

mod library;
mod meetings;
mod subsets;

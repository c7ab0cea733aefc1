//! What the fuzz targets have found.

mod findings;

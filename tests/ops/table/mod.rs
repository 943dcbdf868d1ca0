//! The table, by family.

mod create;
mod indexing;
mod networks;
mod pointwise;
mod reduce;
mod views;

use crate::row::Row;

pub fn rows() -> Vec<Row> {
    let families =
        [create::rows, indexing::rows, networks::rows, pointwise::rows, reduce::rows, views::rows];
    families.iter().flat_map(|rows| rows()).collect()
}

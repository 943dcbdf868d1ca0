//! The table, by family.

mod create;
mod indexing;
mod linalg;
mod networks;
mod pointwise;
mod products;
mod reduce;
mod spatial;
mod views;

use crate::row::Row;

pub fn rows() -> Vec<Row> {
    let families = [
        create::rows,
        indexing::rows,
        linalg::rows,
        networks::rows,
        pointwise::rows,
        reduce::rows,
        products::rows,
        spatial::rows,
        views::rows,
    ];
    families.iter().flat_map(|rows| rows()).collect()
}

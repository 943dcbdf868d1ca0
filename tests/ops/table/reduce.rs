use gradtape::prelude::*;

use crate::row::*;

pub fn rows() -> Vec<Row> {
    rows! {
        sum: (x = real([2, 3, 2])) => vec![x.sum(..), x.sum(1), x.sum(keep([0, -1]))], (x = real([0, 2])) => x.sum(0);
        mean: (x = real([2, 3])) => vec![x.mean(..), x.mean(keep(0))];
        amax: (x = real([2, 3])) => vec![x.amax(..), x.amax(1)];
        amin: (x = real([2, 3])) => vec![x.amin(keep(..)), x.amin(0)];
        argmax [None]: (x = real([3, 4])) => vec![x.argmax(..), x.argmax(0)];
        argmin [None]: (x = real([3, 4])) => vec![x.argmin(..), x.argmin(keep(1))];
    }
}

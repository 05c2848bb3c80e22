//! What the page is told about each figure.

use crate::model::figures::{Figure, FigureInfo, FigureUnit, Variances};
use serde::Serialize;
use std::collections::BTreeMap;

/// The part of a figure's row of the table that the page's script needs.
#[derive(Serialize)]
pub struct FigureDescription {
    name: &'static str,
    title: &'static str,
    meaning: &'static str,
    bytes: bool,
    signed: bool,
}

impl FigureDescription {
    pub fn new(info: &FigureInfo) -> Self {
        let &FigureInfo { name, title, meaning, unit, signed, .. } = info;
        Self { name, title, meaning, bytes: unit == FigureUnit::Bytes, signed }
    }

    pub fn of(figure: Figure) -> Self {
        Self::new(figure.info())
    }
}

/// The standard errors that are not 0, by the names of their figures.
pub fn standard_errors(errors: &Variances) -> BTreeMap<&'static str, i64> {
    Figure::ALL
        .iter()
        .filter_map(|&figure| Some((figure.name(), errors.of(figure).filter(|&error| error != 0)?)))
        .collect()
}

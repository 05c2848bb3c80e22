//! What the page is told about each figure.

use crate::model::figures::{Figure, FigureInfo, Unit};
use serde::Serialize;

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
        Self { name, title, meaning, bytes: unit == Unit::Bytes, signed }
    }

    pub fn of(figure: Figure) -> Self {
        Self::new(figure.info())
    }
}

//! A page's figures, as a column for each.

use crate::model::figures::{Figure, Figures, LASTING_BYTES};
use crate::model::metrics::Metric;
use hashbrown::HashMap;
use serde::Serialize;
use std::collections::BTreeMap;

/// The page's numbers for a row's node, thread and block name.
pub type FigureRowKey = [u32; 3];

#[derive(Default, Clone, Copy)]
pub struct FigureRow {
    pub figures: Figures,
    pub lasting_bytes: i64,
    pub short_lived: i64,
}

#[derive(Default)]
pub struct RowBuilder {
    positions: HashMap<FigureRowKey, u32>,
    keys: Vec<FigureRowKey>,
    pub rows: Vec<FigureRow>,
}

pub type FigureColumns = BTreeMap<&'static str, Vec<i64>>;

#[derive(Serialize)]
pub struct PackedRows {
    node: Vec<u32>,
    thread: Vec<u32>,
    name: Vec<u32>,
    pub figures: FigureColumns,
    pub base: Option<FigureColumns>,
}

fn columns<'a>(figures: &[Figure], rows: impl Iterator<Item = &'a Figures> + Clone) -> FigureColumns {
    figures.iter().map(|&figure| (figure.name(), rows.clone().map(|row| row[figure]).collect())).collect()
}

impl RowBuilder {
    /// Adds to the row with this key, and gives its position.
    pub fn add(&mut self, key: FigureRowKey, more: FigureRow) -> u32 {
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.rows.push(FigureRow::default());
            self.rows.len() as u32 - 1
        });
        let row = &mut self.rows[position as usize];
        row.figures += more.figures;
        row.lasting_bytes = row.lasting_bytes.wrapping_add(more.lasting_bytes);
        row.short_lived += more.short_lived;
        position
    }

    pub fn has(&self, figure: Figure) -> bool {
        self.rows.iter().any(|row| row.figures[figure] != 0)
    }

    /// The column of short-lived blocks, and its name.
    pub fn short_lived(&self) -> (&'static str, Vec<i64>) {
        (Metric::ShortLivedAllocations.name(), self.rows.iter().map(|row| row.short_lived).collect())
    }

    pub fn pack(&self, figures: &[Figure], with_lasting: bool) -> PackedRows {
        let [node, thread, name] = [0, 1, 2].map(|part| self.keys.iter().map(|key| key[part]).collect());
        let mut figures = columns(figures, self.rows.iter().map(|row| &row.figures));
        figures.extend(
            with_lasting.then(|| (LASTING_BYTES.name, self.rows.iter().map(|row| row.lasting_bytes).collect())),
        );
        PackedRows { node, thread, name, figures, base: None }
    }
}

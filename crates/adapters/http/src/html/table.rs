//! Keeping each value of a table in its column.

/// Bounds the separators that one tag can ask for.
const MAX_COLUMNS: usize = 256;

/// Where the cells of one table go.
#[derive(Default)]
pub(super) struct Table {
    /// For each column, how many rows from this one on a cell above takes.
    taken: Vec<usize>,
    /// The column of the open cell, if there is one.
    pub(super) cell: Option<usize>,
    /// The first column that a further cell of this row may have.
    next: usize,
    /// The column in which text was written last, if this row has any.
    written: Option<usize>,
}

impl Table {
    pub(super) fn start_row(&mut self) {
        self.taken.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
        (self.cell, self.next, self.written) = (None, 0, None);
    }

    pub(super) fn start_cell(&mut self, columns: usize, rows: usize) {
        let spanned = self.taken.iter().skip(self.next).take_while(|rows| **rows > 0).count();
        let column = self.next + spanned;
        self.cell = Some(column);
        self.next = column + columns.clamp(1, MAX_COLUMNS);
        self.taken.resize(self.taken.len().max(self.next.min(MAX_COLUMNS)), 0);
        self.taken.iter_mut().take(self.next).skip(column).for_each(|taken| *taken = rows);
    }

    /// Whether the row has any text yet.
    pub(super) fn has_text(&self) -> bool {
        self.written.is_some()
    }

    /// How many separators have to come before the open cell's next text.
    pub(super) fn take_separators(&mut self) -> usize {
        let Some(cell) = self.cell else { return 0 };
        cell.saturating_sub(self.written.replace(cell).unwrap_or(0)).min(MAX_COLUMNS)
    }
}

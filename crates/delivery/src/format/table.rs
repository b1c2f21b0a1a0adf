//! Tables as text, since no platform draws them.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

/// A wider cell neither widens its column nor labels others, so one cell cannot inflate every row.
const MAX_WIDTH: usize = 60;

#[derive(Debug)]
pub(super) struct Table {
    pub(super) alignments: Vec<Alignment>,
    /// The header first.
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    /// Adds to the last cell the `rest` of its row, which the parser drops if the header is shorter.
    pub(super) fn keep_surplus(&mut self, rest: &str) {
        let surplus = rest.trim().trim_matches('|').trim();
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut())
            && !surplus.is_empty()
        {
            cell.push_str(" | ");
            cell.push_str(surplus);
        }
    }

    /// Columns that line up in a fixed-width font.
    pub(super) fn aligned(&self) -> String {
        let width = |column| {
            let widths =
                self.rows.iter().filter_map(|row| row.get(column).map(|c: &String| c.width()));
            widths.filter(|width| *width <= MAX_WIDTH).max().unwrap_or(0).max(1)
        };
        let widths: Vec<usize> = (0..self.alignments.len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).zip(&self.alignments);
            let cells: Vec<_> = cells.map(|((cell, width), to)| pad(cell, *width, *to)).collect();
            cells.join(" | ").trim_end().to_owned()
        };
        let rule: Vec<_> = widths.iter().map(|width| "-".repeat(*width)).collect();
        let mut lines = self.rows.iter().map(line);
        let header = lines.next();
        header.into_iter().chain([rule.join("-+-")]).chain(lines).collect::<Vec<_>>().join("\n")
    }

    /// A line for each row, its cells labelled by the header.
    pub(super) fn bullets(&self) -> String {
        let (labels, rows) = match self.rows.split_first() {
            Some((header, rows))
                if !rows.is_empty() && header.iter().all(|cell| cell.len() <= MAX_WIDTH) =>
            {
                (header.as_slice(), rows)
            }
            _ => (Default::default(), self.rows.as_slice()),
        };
        let cell = |(column, cell): (usize, &String)| match labels.get(column) {
            Some(label) if !label.is_empty() => format!("{label}: {cell}").trim_end().to_owned(),
            _ => cell.clone(),
        };
        let line = |row: &Vec<String>| {
            format!("• {}", row.iter().enumerate().map(cell).collect::<Vec<_>>().join("; "))
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

fn pad(cell: &str, width: usize, alignment: Alignment) -> String {
    let spare = width.saturating_sub(cell.width());
    let left = match alignment {
        Alignment::None | Alignment::Left => 0,
        Alignment::Center => spare / 2,
        Alignment::Right => spare,
    };
    format!("{}{cell}{}", " ".repeat(left), " ".repeat(spare - left))
}

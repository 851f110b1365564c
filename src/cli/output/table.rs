//! Columns without borders, as kubectl prints them. A row is always one line, so that `grep` works.

use comfy_table::presets::NOTHING;

use super::{Line, Page, Tone};

const GAP: u16 = 3;

/// A table that has no rows makes an empty [`Page`].
#[derive(Debug, Default)]
pub struct Table {
    header: Option<Vec<Line>>,
    rows: Vec<Vec<Line>>,
}

impl Table {
    pub fn new<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        let header = header.into_iter().map(|title| Line::toned(Tone::Faint, title)).collect();
        Self { header: Some(header), rows: Vec::new() }
    }

    pub(super) fn of_fields<'a>(fields: impl IntoIterator<Item = (&'a str, Line)>) -> Self {
        let rows = fields.into_iter().map(|(name, value)| vec![Line::toned(Tone::Faint, name), value]);
        Self { header: None, rows: rows.collect() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Line>) -> &mut Self {
        self.rows.push(cells.into_iter().collect());
        self
    }
}

impl From<Table> for Page {
    fn from(table: Table) -> Self {
        if table.rows.is_empty() {
            return Self::default();
        }
        let rows: Vec<_> = table.header.into_iter().chain(table.rows).collect();
        let mut layout = comfy_table::Table::new();
        layout.load_style(NOTHING).add_rows(rows.iter().map(|row| row.iter().map(Line::to_string)));
        for column in layout.column_iter_mut() {
            column.set_padding((0, GAP));
        }
        rows.into_iter().zip(layout.lines()).map(|(cells, plain)| with_tones(cells, &plain)).collect()
    }
}

/// The layout knows nothing of colour, so it only lends the spaces between the cells.
fn with_tones(cells: Vec<Line>, mut plain: &str) -> Line {
    let mut line = Line::default();
    for cell in cells {
        let text = cell.to_string();
        if !text.is_empty() {
            let (gap, rest) = plain.split_once(&text).unwrap_or((" ", ""));
            (line, plain) = (line.and(gap).and(cell), rest);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let mut table = Table::new(["NAME", "STATE", "NOTE"]);
        table.row(["日本語".into(), Line::toned(Tone::Bad, "Down"), "a\nb".into()]);
        table.row(["n".into(), "".into(), "n".into()]).row(["n2".into(), "Ready".into(), "".into()]);
        let page = Page::from(table);
        let lines =
            ["NAME     STATE   NOTE", "日本語   Down    a\\nb", "n                n", "n2       Ready"];
        assert_eq!(page.to_string().lines().collect::<Vec<_>>(), lines);
        assert!(page.render(true).contains("日本語   \x1b[31mDown\x1b[0m    a"));
    }
}

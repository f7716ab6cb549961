//! Text in aligned columns.

/// Control characters become spaces, so that a cell can neither add a row nor drive a terminal.
pub fn render(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let plain = |row: Vec<String>| row.iter().map(|cell| cell.replace(char::is_control, " ")).collect();
    let rows: Vec<Vec<String>> = rows.into_iter().map(plain).collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns).map(|column| width(column).unwrap_or(0)).collect();
    let mut text = String::new();
    for row in &rows {
        let padding = |cell: &String, width: usize| " ".repeat(width - cell.chars().count() + 3);
        let line: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &padding(cell, *width))
            .collect();
        text += line.trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_align_and_cells_stay_on_their_row() {
        let rows = [["NAME", "WHY"], ["a", "two\nlines\x1b"]].map(|row| row.map(str::to_owned).to_vec());
        assert_eq!(crate::util::table::render(rows), "NAME   WHY\na      two lines\n");
    }
}

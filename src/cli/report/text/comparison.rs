//! Two runs as text.

use std::io;

use super::page::{Page, duration, number};
use crate::report::compare::{Change, Comparison, Unit};
use crate::terminal::byte_size;

impl Comparison {
    pub fn print(&self, page: &mut Page) -> io::Result<()> {
        self.before.print_warnings("warning, before: ", page)?;
        self.after.print_warnings("warning, after: ", page)?;
        page.paragraph("before  ", &self.before.heading())?;
        page.paragraph("after   ", &self.after.heading())?;
        for (table, title) in [
            ("totals", "Totals"),
            ("findings", "Time that findings would save"),
            ("kernels", "Kernels, by the change in their time"),
            ("ranges", "Ranges, by the change in their time"),
        ] {
            let changes = self.changes.iter().filter(|change| change.table == table);
            let rows = Vec::from_iter(changes.map(|change| change.cells(page)));
            page.top_rows(
                title,
                [">before", ">after", ">change", "name"],
                rows.into_iter(),
            )?;
        }
        if self.before.is_hashed != self.after.is_hashed {
            page.title("Only one of the runs had --hash, which takes time and finds more.")?;
        }
        self.before.print_caveats("Caveats, before", page)?;
        self.after.print_caveats("Caveats, after", page)
    }
}

impl Change {
    fn cells(&self, page: &Page) -> [String; 4] {
        let spell = match self.unit {
            Unit::Ns => duration,
            Unit::Bytes => byte_size,
            Unit::Count => number,
        };
        let change = match (self.before, self.after) {
            (before, after) if before == after => "same".into(),
            (None | Some(0), _) => "new".into(),
            (_, None) => "gone".into(),
            (Some(before), Some(after)) => {
                format!("{:+.1}%", (after as f64 / before as f64 - 1.0) * 100.0)
            }
        };
        let [before, after] =
            [self.before, self.after].map(|value| value.map_or("-".into(), spell));
        let name = if self.table == "kernels" {
            page.name(&self.name)
        } else {
            self.name.clone()
        };
        [before, after, change, name]
    }
}

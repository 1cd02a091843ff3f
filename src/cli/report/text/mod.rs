//! The summary as text for people.

mod caveats;
mod comparison;
mod findings;
mod page;
mod tables;

use std::io;

use super::summary::{Process, Summary};
use page::duration;
pub use page::{Detail, Page};

impl Summary {
    pub fn print(&self, page: &mut Page) -> io::Result<()> {
        self.print_warnings("warning: ", page)?;
        page.paragraph("", &self.heading())?;
        if self.kernels.is_empty() && self.transfers.is_empty() {
            page.title("No kernel ran, and nothing was copied.")?;
        }
        self.print_findings(page)?;
        self.print_tables(page)?;
        self.print_caveats("Caveats", page)
    }

    fn print_warnings(&self, lead: &str, page: &mut Page) -> io::Result<()> {
        self.warnings
            .iter()
            .try_for_each(|warning| page.paragraph(lead, warning))
    }

    fn heading(&self) -> String {
        match &self.processes[..] {
            [only] => {
                let Process {
                    file,
                    program,
                    host,
                    ..
                } = only;
                format!("{file}: {program} on {host}, {}", duration(only.elapsed_ns))
            }
            all => format!("{} processes", all.len()),
        }
    }

    /// Empty for the only process, which leaves the column out.
    fn label(&self, process: &Process) -> String {
        let ranked = self.processes.len() == self.ranks.len();
        match process.rank {
            _ if self.processes.len() == 1 => String::new(),
            Some(rank) if ranked => format!("rank {rank}"),
            Some(rank) => format!("rank {rank}, {} {}", process.program, process.pid),
            None => format!("{} {}", process.program, process.pid),
        }
    }
}

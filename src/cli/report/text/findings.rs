//! The findings, which lead the summary.

use std::io;

use super::page::{Page, duration};
use crate::report::summary::{Finding, Summary};
use crate::terminal::byte_size;

impl Summary {
    pub(super) fn print_findings(&self, page: &mut Page) -> io::Result<()> {
        if self.kernels.is_empty() && self.transfers.is_empty() && self.findings.is_empty() {
            return Ok(());
        }
        page.title(match (self.findings.len(), self.processes.len()) {
            (0, _) => "No findings",
            (_, 1) => "Findings, by the time that mending would save",
            _ => "Findings, by the time that mending would save in all processes together",
        })?;
        for finding in &self.findings {
            finding.print(page)?;
        }
        page.more(self.more_findings)?;
        if self.unhashed_transfers != 0 {
            page.paragraph("  ", &match self.is_hashed {
                false => "With --hash, `offload trace` and `offload run` also find bytes that are sent again, and round trips.".into(),
                true => format!("Of the copies, {} could not be hashed, and were not compared.", self.unhashed_transfers),
            })?;
        }
        Ok(())
    }
}

impl Finding {
    fn print(&self, page: &mut Page) -> io::Result<()> {
        let mut what = self.title.to_owned();
        if let Some(activity) = &self.host_activity {
            what += &format!(" while the host {activity}");
        }
        what += &format!(
            ": {} {}",
            self.count,
            self.unit[usize::from(self.count != 1)]
        );
        if self.bytes != 0 {
            what += &format!(", {}", byte_size(self.bytes));
        }
        let lead = format!("  {:>9}  ", duration(self.wasted_ns));
        let indent = " ".repeat(lead.len());
        page.paragraph(&lead, &what)?;
        let location = match page.either(&self.location, &self.short_location) {
            "unknown" => "an unknown place (compile with -g, or mark ranges)",
            known => known,
        };
        let variable = self
            .variable
            .as_ref()
            .map_or(String::new(), |name| format!("`{name}` "));
        page.paragraph(&indent, &format!("{variable}in {location}"))?;
        page.paragraph(&indent, self.advice)
    }
}

//! The findings, which lead the summary.

use std::io;

use super::page::{Page, duration};
use crate::report::summary::{Finding, Summary};
use crate::terminal::{byte_size, count_of};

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
                false => "With --hash, `offload trace` and `offload run` also find bytes that are sent again or come back unchanged.".into(),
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
        page.paragraph(&indent, &self.place(page))?;
        page.paragraph(&indent, &self.advice)?;
        if self.trips != 0 {
            let trips = count_of(self.trips as usize, "trip");
            page.paragraph(
                &indent,
                &format!("Mending this saves up to {trips} to a GPU."),
            )?;
        }
        Ok(())
    }

    fn place(&self, page: &Page) -> String {
        let location = match page.either(&self.location, &self.short_location) {
            "unknown" => "an unknown place (compile with -g, or mark ranges)",
            known => known,
        };
        let mut place = match &self.variable {
            _ if self.is_between => location.into(),
            Some(names) => format!("`{names}` in {location}"),
            None => format!("in {location}"),
        };
        match &self.more_locations[..] {
            [] => {}
            all if page.detail.all => place += &format!(", and in {}", all.join(", ")),
            all => place += &format!(", and in {}", count_of(all.len(), "more place")),
        }
        if !self.includes.is_empty() {
            place += &format!(" (also {})", self.includes.join(", "));
        }
        place
    }
}

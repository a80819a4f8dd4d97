//! The text of `explain`: the driver's record, grouped so that repeated layers take one line.

mod groups;
mod history;

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use self::groups::{DeclinedMatches, Fired};
use self::history::History;
use super::counted;
use super::proof::write_refutation;
use super::table::{Table, write_list};
use super::words::{clipped, tail};
use crate::error::Result;
use crate::ir::Model;
use crate::ir::census::Census;
use crate::passes::{self, Level, Options};
use crate::prove::Proof;
use crate::rewrite::{Pass, Record};

/// What fits on a screen.
const SHOWN_GROUPS: usize = 8;
const SHOWN_HISTORIES: usize = 3;
const WIDTH: usize = 120;

/// One optimization of one model.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) original: &'a Model,
    pub(crate) optimized: &'a Model,
    pub(crate) options: &'a Options,
    pub(crate) record: &'a Record,
}

/// What the user asked about.
pub(crate) struct Question {
    pub(crate) pass: Option<Pass>,
    pub(crate) node: Option<String>,
    pub(crate) shows_all: bool,
}

#[derive(Serialize)]
pub struct Explanation {
    level: Level,
    nodes_before: usize,
    nodes_after: usize,
    rewrites: usize,
    /// Whether `--stop-after` or a refutation cut the run short, which leaves no declined matches.
    stopped: bool,
    fired: Vec<Fired>,
    declined: Vec<DeclinedMatches>,
    /// How often each pass of a higher level would fire at level `all`.
    higher: Vec<HigherLevel>,
    nodes: Vec<History>,
    hints: Vec<String>,
    proof: Option<Proof>,
    #[serde(skip)]
    question: Question,
    #[serde(skip)]
    off_because: Option<String>,
}

#[derive(Serialize)]
struct HigherLevel {
    pass: String,
    level: Level,
    rewrites: usize,
}

impl Explanation {
    /// `at_level_all` is the record of the same model at the highest level, if that is another run.
    pub(crate) fn new(run: Run, at_level_all: Option<&Record>, question: Question) -> Result<Explanation> {
        let is_asked = |name: &str| question.pass.as_ref().is_none_or(|pass| pass.name() == name);
        let (mut fired, mut declined, mut higher, mut nodes) = Default::default();
        match &question.node {
            Some(name) => nodes = history::tell(run, name, &is_asked)?,
            None => {
                (fired, declined) = (groups::fired(run, &is_asked), groups::declined_matches(run, &is_asked));
                higher = at_level_all.map_or(Vec::new(), |record| higher_levels(record, run.options, &is_asked));
            }
        }
        Ok(Explanation {
            level: run.options.level,
            nodes_before: Census::of(run.original).nodes,
            nodes_after: Census::of(run.optimized).nodes,
            rewrites: run.record.rewrites.len(),
            stopped: run.record.refutation.is_some() || run.options.stop_after == Some(run.record.rewrites.len()),
            fired,
            declined,
            higher,
            nodes,
            hints: run.record.hints.clone(),
            proof: run.options.prove.then(|| run.record.proof()),
            off_because: question.pass.as_ref().and_then(|pass| run.options.why_not(pass)),
            question,
        })
    }

    pub(crate) fn has_refutation(&self) -> bool {
        self.proof.as_ref().is_some_and(|proof| proof.refutation.is_some())
    }

    fn limit(&self, usual: usize) -> usize {
        if self.question.shows_all { usize::MAX } else { usual }
    }

    /// One row for each pass.
    fn write_passes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut by_pass = IndexMap::<&str, Vec<&Fired>>::new();
        self.fired.iter().for_each(|group| by_pass.entry(&group.pass).or_default().push(group));
        by_pass.sort_by_cached_key(|_, groups| groups.iter().map(|group| group.rewrites[0].number).min());
        let mut table = Table::new(["pass", "rewrites", "nodes", "for example", "at"]);
        for (pass, groups) in by_pass {
            let rewrites: usize = groups.iter().map(|group| group.rewrites.len()).sum();
            let nodes: isize = groups.iter().map(|group| group.node_change).sum();
            let example = groups.iter().find(|group| group.node_change != 0).unwrap_or(&groups[0]);
            let (pattern, place) = (clipped(&example.pattern, 40), tail(&example.rewrites[0].at, 36));
            table.row([pass.into(), rewrites.to_string(), nodes.to_string(), pattern, place]);
        }
        write!(f, "\n{table}")
    }

    /// One row for each verdict that a pass got.
    fn write_verdicts(&self, f: &mut fmt::Formatter<'_>, proof: &Proof) -> fmt::Result {
        let mut rewrites: Vec<_> = self.fired.iter().flat_map(|group| &group.rewrites).collect();
        rewrites.sort_by_key(|rewrite| (proof.passes.get_index_of(&rewrite.pass), rewrite.number));
        let mut groups = IndexMap::new();
        for (rewrite, verdict) in rewrites.into_iter().filter_map(|rewrite| Some((rewrite, rewrite.proof.as_ref()?))) {
            let verdict = verdict.to_string();
            groups.entry((&rewrite.pass, groups::gist(&verdict))).or_insert((0, rewrite.number, verdict)).0 += 1;
        }
        let mut table = Table::new(["pass", "rewrites", "first", "verdict"]);
        for ((pass, _), (count, first, verdict)) in groups {
            table.row([pass.clone(), count.to_string(), format!("#{first}"), clipped(&verdict, WIDTH)]);
        }
        write!(f, "\n{table}")
    }

    /// One entry for each pattern.
    fn write_patterns(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nFired")?;
        for Fired { pass, pattern, rewrites, .. } in self.fired.iter().take(self.limit(SHOWN_GROUPS)) {
            writeln!(f, "  {}", clipped(&format!("{pass} x{}: {pattern}", rewrites.len()), self.limit(WIDTH)))?;
            for rewrite in rewrites.iter().take(self.limit(if self.fired.len() > 4 { 1 } else { 4 })) {
                writeln!(f, "    #{} at `{}`{}", rewrite.number, clipped(&rewrite.at, usize::MAX), rewrite.ending())?;
            }
        }
        self.write_rest(f, self.fired.len(), SHOWN_GROUPS, "patterns")
    }

    fn write_declined_matches(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nDeclined")?;
        // No activation, normalization or attention that stays is left unmentioned.
        let shown = self.declined.iter().filter(|group| passes::recognizes(&group.pass)).count().max(SHOWN_GROUPS);
        for DeclinedMatches { pass, places } in self.declined.iter().take(self.limit(shown)) {
            for (position, place) in places.iter().take(self.limit(1)).enumerate() {
                let times =
                    if position == 0 && places.len() > 1 { format!(" x{}, first", places.len()) } else { "".into() };
                writeln!(f, "  {pass}{times} at {}", clipped(&place.node, usize::MAX))?;
                writeln!(f, "    {}", clipped(&place.reason, usize::MAX))?;
            }
        }
        self.write_rest(f, self.declined.len(), shown, "reasons")
    }

    fn write_rest(&self, f: &mut fmt::Formatter<'_>, count: usize, usual: usize, what: &str) -> fmt::Result {
        match count.saturating_sub(self.limit(usual)) {
            0 => Ok(()),
            rest => writeln!(f, "  and {rest} more of these {what}; --all lists them"),
        }
    }

    fn write_higher_levels(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for level in Level::ALL {
            let at_level = self.higher.iter().filter(|higher| higher.level == level);
            let items: Vec<_> = at_level.map(|higher| format!("{} x{}", higher.pass, higher.rewrites)).collect();
            if !items.is_empty() {
                write_list(f, &format!("--level {level} would add:"), &items)?;
            }
        }
        Ok(())
    }
}

fn higher_levels(record: &Record, options: &Options, is_asked: &dyn Fn(&str) -> bool) -> Vec<HigherLevel> {
    let higher = options.passes().filter(|pass| passes::level_of(pass) > options.level && is_asked(pass.name()));
    let higher_level = |pass: &Pass| HigherLevel {
        pass: pass.name().into(),
        level: passes::level_of(pass),
        rewrites: record.rewrites.iter().filter(|rewrite| rewrite.pass == pass.name()).count(),
    };
    higher.map(higher_level).filter(|higher_level| higher_level.rewrites > 0).collect()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (nodes, rewrites) =
            (counted(self.nodes_before, "node", "nodes"), counted(self.rewrites, "rewrite", "rewrites"));
        writeln!(f, "At level {}: {nodes} before, {} after {rewrites}.", self.level, self.nodes_after)?;
        if self.stopped {
            writeln!(f, "The run stopped there, so declined matches are not known.")?;
        }
        if let Some(pass) = &self.question.pass {
            writeln!(f, "{}: {}.", pass.name(), pass.summary())?;
            match &self.off_because {
                Some(reason) => writeln!(f, "It did not run: {reason}.")?,
                None if self.fired.len() + self.declined.len() + self.nodes.len() == 0 && !self.stopped => {
                    let example = passes::find(pass.name())
                        .map(|_| format!("; `graphwright passes {}` shows an example", pass.name()));
                    writeln!(f, "It found its pattern nowhere{}.", example.unwrap_or_default())?;
                }
                None => {}
            }
        }
        for history in self.nodes.iter().take(self.limit(SHOWN_HISTORIES)) {
            history.write(f, self.limit(SHOWN_GROUPS / self.nodes.len().min(SHOWN_HISTORIES)))?;
        }
        self.write_rest(f, self.nodes.len(), SHOWN_HISTORIES, "nodes")?;

        let is_overview = self.question.pass.is_none() && self.question.node.is_none() && !self.question.shows_all;
        if !self.fired.is_empty() {
            if is_overview { self.write_passes(f) } else { self.write_patterns(f) }?;
        }
        if let Some(proof) = &self.proof {
            if is_overview && !self.fired.is_empty() {
                self.write_verdicts(f, proof)?;
            }
            writeln!(f, "\nProof: {}", proof.counts)?;
            proof.refutation.iter().try_for_each(|refutation| write_refutation(f, refutation, None))?;
        }
        if !self.declined.is_empty() {
            self.write_declined_matches(f)?;
        }
        if is_overview || !self.higher.is_empty() {
            writeln!(f)?;
        }
        self.write_higher_levels(f)?;
        if is_overview {
            writeln!(f, "--pass NAME and --node NAME tell more.")?;
        }
        Ok(())
    }
}

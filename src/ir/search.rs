//! Finding nodes by the names that users know them by.

use super::{Model, NodeId};
use crate::error::{Error, Result};

impl Model {
    /// Those of `nodes` whose own name fits a pattern, or else those with an output whose name does.
    /// In a pattern, `*` stands for any text.
    ///
    /// # Errors
    /// If there is none, suggests the nearest name.
    pub fn find_nodes(&self, nodes: &[NodeId], pattern: &str) -> Result<Vec<NodeId>> {
        let outputs = |node: NodeId| self[node].outputs.iter().flatten().map(|&output| self[output].name.as_str());
        let select = |is_wanted: &dyn Fn(NodeId) -> bool| -> Vec<NodeId> {
            nodes.iter().copied().filter(|&node| is_wanted(node)).collect()
        };
        let mut found = select(&|node| fits(self.label(node), pattern));
        if found.is_empty() {
            found = select(&|node| outputs(node).any(|name| fits(name, pattern)));
        }
        if found.is_empty() {
            let labels = nodes.iter().map(|&node| self.label(node));
            let nearest = labels.min_by_key(|label| (!label.contains(pattern), strsim::levenshtein(label, pattern)));
            let advice = nearest.map_or(String::new(), |name| format!("; did you mean `{name}`?"));
            return Err(Error::Usage(format!("no node is named `{pattern}` or has an output of that name{advice}")));
        }
        Ok(found)
    }
}

fn fits(name: &str, pattern: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return name == pattern };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(["fc1", "*", "fc*", "*1", "f*c*1", "*c*"].iter().all(|pattern| fits("fc1", pattern)));
        assert!(!["fc", "c*", "fc1*1", "*c*f*", ""].iter().any(|pattern| fits("fc1", pattern)));
    }
}

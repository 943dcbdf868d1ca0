//! Named tensors: what is saved of a model or an optimizer.

use std::collections::BTreeMap;

use crate::error::{Result, ensure};
use crate::{Tensor, no_grad, ops};

/// Tensors by name, such as `model.layers.0.weight`.
///
/// A module's or optimizer's `state` holds the values of that moment. It shares their memory until
/// they are next written, so drop it before training on.
#[derive(Clone, Debug, Default)]
pub struct State(BTreeMap<String, Tensor>);

impl State {
    /// No tensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, in place of any with that name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: &Tensor) {
        self.0.insert(name.into(), tensor.clone());
    }

    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.get(name)
    }

    /// Each name with its tensor, in the order of the names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Adds all of `part`, with `prefix.` before each name.
    #[must_use]
    pub fn with(mut self, prefix: &str, part: Self) -> Self {
        self.0
            .extend(part.0.into_iter().map(|(name, tensor)| (format!("{prefix}.{name}"), tensor)));
        self
    }

    /// The tensors whose names start with `prefix.`, without that start.
    #[must_use]
    pub fn under(&self, prefix: &str) -> Self {
        let inner = |name: &str| Some(name.strip_prefix(prefix)?.strip_prefix('.')?.to_owned());
        self.iter().filter_map(|(name, tensor)| Some((inner(name)?, tensor))).collect()
    }

    /// The same tensors under new names, without those for which `rename` gives `None`. Giving two
    /// of them one name is an error.
    pub fn rename(&self, mut rename: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        let mut renamed = Self::new();
        for (old, tensor) in self.iter() {
            let Some(new) = rename(old) else { continue };
            let is_free = renamed.get(&new).is_none();
            crate::error::op("rename", || {
                ensure!(
                    is_free,
                    Argument,
                    "`{old}` and another tensor would both be `{new}`; give each its own name"
                );
                Ok(())
            })?;
            renamed.insert(new, tensor);
        }
        Ok(renamed)
    }
}

impl<N: Into<String>, T: AsRef<Tensor>> FromIterator<(N, T)> for State {
    fn from_iter<I: IntoIterator<Item = (N, T)>>(named: I) -> Self {
        Self(
            named
                .into_iter()
                .map(|(name, tensor)| (name.into(), tensor.as_ref().clone()))
                .collect(),
        )
    }
}

/// Matches a state to the tensors that it is to overwrite, so that all of its faults are known
/// before anything changes.
pub(crate) struct Restoration<'a> {
    unused: BTreeMap<&'a str, &'a Tensor>,
    copies: Vec<(Tensor, &'a Tensor)>,
    missing: Vec<String>,
    misshapen: Vec<String>,
}

impl<'a> Restoration<'a> {
    pub fn from(state: &'a State) -> Self {
        Self {
            unused: state.iter().collect(),
            copies: Vec::new(),
            missing: Vec::new(),
            misshapen: Vec::new(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.unused.contains_key(name)
    }

    /// Accepts a tensor that is not needed.
    pub fn ignore(&mut self, name: &str) {
        self.unused.remove(name);
    }

    /// The saved tensor, if it is there and has this shape.
    pub fn take(&mut self, name: &str, shape: &[usize]) -> Option<&'a Tensor> {
        match self.unused.remove(name) {
            Some(saved) if saved.shape() == shape => return Some(saved),
            Some(saved) => {
                self.misshapen.push(format!("`{name}` ({:?}, not {shape:?})", saved.shape()))
            }
            None => self.missing.push(format!("`{name}`")),
        }
        None
    }

    /// Plans to overwrite `target`.
    pub fn fill(&mut self, name: &str, target: &Tensor) {
        let saved = self.take(name, target.shape());
        self.copies.extend(saved.map(|saved| (target.clone(), saved)));
    }

    /// Reports every fault at once, or else overwrites the targets in place.
    pub fn finish(self) -> Result<()> {
        let unexpected = self.unused.keys().map(|name| format!("`{name}`")).collect();
        let lists = [
            ("missing", self.missing),
            ("unexpected", unexpected),
            ("of the wrong shape", self.misshapen),
        ];
        let faults = lists.iter().filter(|(_, names)| !names.is_empty());
        let faults: Vec<String> =
            faults.map(|(kind, names)| format!("{kind}: {}", names.join(", "))).collect();
        ensure!(
            faults.is_empty(),
            Argument,
            "{}; nothing was loaded. Adjust the names with `State::under` or `State::rename`",
            faults.join("; ")
        );
        no_grad(|| {
            // All memory is found before the first tensor changes.
            let mut ready = Vec::new();
            for (target, saved) in &self.copies {
                target.unshare()?;
                ready.push((target, ops::to(saved, target.device())?));
            }
            ready.iter().try_for_each(|(target, saved)| ops::copy_(target, saved))
        })
    }
}

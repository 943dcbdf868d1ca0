//! Reads an equation, and gives a label to each dim of the operands and of the result.

use std::fmt;

use crate::error::{Result, bail, ensure};

/// Labels sort as an implicit result lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// A dim that `...` covers: -1 for the last, so that they line up as in broadcasting.
    Covered(i8),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Covered(dim) => write!(f, "dim {dim} of `...`"),
            Self::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}

pub(super) struct Equation {
    pub operands: Vec<Vec<Label>>,
    pub result: Vec<Label>,
}

impl Equation {
    pub fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self> {
        let (left, right) = text.split_once("->").map_or((text, None), |(a, b)| (a, Some(b)));
        let terms: Vec<_> = left.split(',').map(Subscripts::parse).collect::<Result<_>>()?;
        ensure!(
            terms.len() == shapes.len(),
            Argument,
            "the number of operands is {} in {text:?}, but {} in the list; give one for each term",
            terms.len(),
            shapes.len()
        );
        let label = |(number, term): (usize, &Subscripts)| term.fit(number, shapes[number]);
        let operands: Vec<_> = terms.iter().enumerate().map(label).collect::<Result<_>>()?;

        let mut all = operands.concat();
        all.sort_unstable();
        let uses = all.chunk_by(Label::eq);
        let covered = uses.clone().filter(|uses| matches!(uses[0], Label::Covered(_))).count();
        let Some(right) = right else {
            let kept = uses.enumerate().filter(|(place, uses)| *place < covered || uses.len() == 1);
            return Ok(Self { result: kept.map(|(_, uses)| uses[0]).collect(), operands });
        };
        let result = Subscripts::parse(right)?.labels(covered);
        for (place, label) in result.iter().enumerate() {
            ensure!(
                all.contains(label),
                Argument,
                "the result of {text:?} has {label}, but no operand does; use the operands' letters"
            );
            ensure!(
                !result[..place].contains(label),
                Argument,
                "the result of {text:?} has {label} twice; use each letter once"
            );
        }
        Ok(Self { operands, result })
    }
}

/// What is written for one operand, or for the result.
struct Subscripts<'a> {
    text: &'a str,
    letters: Vec<Label>,
    /// How many letters come before the `...`, if there is one.
    ellipsis: Option<usize>,
}

impl<'a> Subscripts<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let (mut letters, mut ellipsis) = (Vec::new(), None);
        for (number, part) in text.split("...").enumerate() {
            ensure!(
                number < 2,
                Argument,
                "{text:?} has `...` twice; use it at most once in a term"
            );
            ellipsis = (number == 1).then_some(letters.len());
            for symbol in part.chars().filter(|symbol| !symbol.is_whitespace()) {
                ensure!(
                    symbol.is_ascii_alphabetic(),
                    Argument,
                    "{text:?} has {symbol:?}; use the letters a-z and A-Z and `...`, with commas \
                     between operands and one `->` before the result"
                );
                letters.push(Label::Letter(symbol));
            }
        }
        Ok(Self { text, letters, ellipsis })
    }

    /// The labels for operand `number`.
    fn fit(&self, number: usize, shape: &[usize]) -> Result<Vec<Label>> {
        match shape.len().checked_sub(self.letters.len()) {
            Some(covered) if covered == 0 || self.ellipsis.is_some() => Ok(self.labels(covered)),
            _ => bail!(
                Shape,
                "{:?} does not fit operand {number}, of shape {shape:?}; use a letter for each dim, \
                 or `...` for some",
                self.text
            ),
        }
    }

    /// The labels, where `...` stands for `covered` dims.
    fn labels(&self, covered: usize) -> Vec<Label> {
        let mut labels = self.letters.clone();
        if let Some(at) = self.ellipsis {
            labels.splice(at..at, (-(covered as i8)..0).map(Label::Covered));
        }
        labels
    }
}

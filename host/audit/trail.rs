//! Checks a host's chains together. The first registers the others, so a whole one cannot go missing unseen.

use super::verify::{ChainVerifier, broken};
use super::{Break, Category, Head, Link, Record, Verified, chain_name};
use crate::trust::PublicKey;

const PRUNE: &str = "audit.prune";
const NEW_CHAIN: &str = "audit.chain";

type Result<T> = std::result::Result<T, Break>;

/// It is given the chains in the order of their numbers.
pub struct Verifier {
    key: PublicKey,
    checkpoint: Vec<Verified>,
    root: String,
    verified: Vec<Verified>,
    current: Option<ChainVerifier>,
    /// The highest chain that the first has registered. `None` while that may be among its pruned records.
    registered: Option<usize>,
    /// For each chain, the last record that the host says may be gone.
    pruned: Vec<i64>,
}

impl Record {
    /// The host's word that each chain's records up to these go on purpose.
    pub fn of_pruning(through: &[i64]) -> Self {
        let through = Vec::from_iter(through.iter().map(i64::to_string)).join(",");
        Self { detail: Some(format!("through={through}")), ..Self::new(Category::Admin, PRUNE) }
    }

    pub fn of_new_chain(number: usize) -> Self {
        Self { detail: Some(format!("number={number}")), ..Self::new(Category::Admin, NEW_CHAIN) }
    }
}

impl Verifier {
    /// Each chain of `checkpoint` must be there, and go through it.
    pub fn new(key: PublicKey, checkpoint: Vec<Verified>) -> Self {
        let (root, verified, pruned) = Default::default();
        Self { key, checkpoint, root, verified, current: None, registered: None, pruned }
    }

    /// `start` is what comes before the next chain's first link.
    pub fn begin(&mut self, start: Head) -> Result<()> {
        self.end_chain()?;
        let number = self.verified.len();
        if number == 0 {
            self.root = start.chain.clone();
            self.registered = (start.seq == 0).then_some(0);
        }
        if start.chain != chain_name(&self.root, number) || self.root.contains('.') {
            self.root.truncate(self.root.find('.').unwrap_or(self.root.len()));
            return Err(self.missing(number));
        }
        let chain = ChainVerifier::new(start, self.key, self.checkpoint.get(number).cloned());
        self.current = Some(chain.map_err(|fault| self.place(number, fault))?);
        Ok(())
    }

    pub fn check(&mut self, link: &Link) -> Result<()> {
        let number = self.verified.len();
        let chain = self.current.as_mut().ok_or_else(|| broken(link.seq, "no chain has begun".to_owned()))?;
        chain.check(link).map_err(|fault| self.place(number, fault))?;
        let (event, numbers) = about_chains(&link.body).unwrap_or_default();
        match (event.as_str(), &numbers[..]) {
            (NEW_CHAIN, &[new]) if number == 0 => {
                let before = self.registered.replace(new as usize);
                if before.is_some_and(|before| before + 1 != new as usize) {
                    return Err(broken(link.seq, format!("chain {new} was registered anew, so records were removed")));
                }
            }
            (NEW_CHAIN, _) => {}
            _ if number > 0 && link.seq == 1 => return Err(self.missing(number)),
            (PRUNE, _) => {
                self.pruned.resize(self.pruned.len().max(numbers.len()), 0);
                self.pruned.iter_mut().zip(numbers).for_each(|(known, through)| *known = through.max(*known));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Verified>> {
        self.end_chain()?;
        let found = self.verified.len();
        let registered = self.pruned.len().max(self.registered.unwrap_or(0) + 1);
        if found < registered.max(self.checkpoint.len()) {
            return Err(self.missing(found));
        }
        if found > registered {
            return Err(broken(0, format!("no record registers chain {registered}, so the first chain was cut short")));
        }
        for (number, chain) in self.verified.iter().enumerate() {
            let first = self.pruned.get(number).unwrap_or(&0) + 1;
            let last = chain.seq - chain.records;
            if first <= last {
                let message =
                    format!("records {first} to {last} are missing, and no record says that they were pruned");
                return Err(self.place(number, broken(first, message)));
            }
        }
        Ok(self.verified)
    }

    fn end_chain(&mut self) -> Result<()> {
        let verified = self.current.take().map(ChainVerifier::finish).transpose();
        let verified = verified.map_err(|fault| self.place(self.verified.len(), fault))?;
        self.verified.extend(verified);
        Ok(())
    }

    fn missing(&self, number: usize) -> Break {
        broken(1, format!("the chain {} is missing", chain_name(&self.root, number)))
    }

    fn place(&self, number: usize, Break { seq, message }: Break) -> Break {
        broken(
            seq,
            if number == 0 { message } else { format!("in the chain {}, {message}", chain_name(&self.root, number)) },
        )
    }
}

/// The event and the numbers of a record that is about the chains themselves.
fn about_chains(body: &[u8]) -> Option<(String, Vec<i64>)> {
    let json = str::from_utf8(body).ok().filter(|json| json.contains("\"event\":\"audit."))?;
    let record = serde_json::from_str::<Record>(json).ok().filter(|record| record.category == Category::Admin)?;
    let numbers =
        record.detail?.split_once('=')?.1.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    Some((record.event, numbers))
}

//! Checks a host's chains together. The first registers the others, so a whole one cannot go missing unseen.

use super::verify::{ChainVerifier, broken};
use super::{Break, Category, Head, Link, Record, Restore, Verified, chain_name};
use crate::a2a::Timestamp;
use crate::trust::PublicKey;

const PRUNE: &str = "audit.prune";
const RESTORE: &str = "audit.restore";
const UNSIGNED: &str = "audit.unsigned";
const NEW_CHAIN: &str = "audit.chain";

type Result<T> = std::result::Result<T, Break>;

/// It is given the chains in the order of their numbers.
pub struct Verifier {
    key: PublicKey,
    checkpoint: Vec<Verified>,
    /// When the checkpoint was taken.
    taken: Timestamp,
    /// Those since then. An earlier one explains nothing, and must not excuse a later cut.
    restores: Vec<Restore>,
    /// By their numbers, the chains that do not go through the checkpoint.
    parted: Vec<(usize, Break)>,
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
        Self::of_chains(PRUNE, through)
    }

    /// The host's word that it was restored from a backup whose chains ended with these records.
    pub fn of_restoring(through: &[i64]) -> Self {
        Self::of_chains(RESTORE, through)
    }

    /// The host's word that it found its chain ending in the record `seq`, which it had not signed.
    pub fn of_unsigned_end(seq: i64) -> Self {
        Self::of_chains(UNSIGNED, &[seq]).failed("TRAIL_ALTERED")
    }

    fn of_chains(event: &str, through: &[i64]) -> Self {
        let through = Vec::from_iter(through.iter().map(i64::to_string)).join(",");
        Self { detail: Some(format!("through={through}")), ..Self::new(Category::Admin, event) }
    }

    pub fn of_new_chain(number: usize) -> Self {
        Self { detail: Some(format!("number={number}")), ..Self::new(Category::Admin, NEW_CHAIN) }
    }
}

impl Verifier {
    /// Each chain of `checkpoint` must be there, and go through it.
    pub fn new(key: PublicKey, checkpoint: Vec<Verified>, taken: Timestamp) -> Self {
        let (root, verified, pruned, restores, parted) = Default::default();
        Self { key, checkpoint, taken, restores, parted, root, verified, current: None, registered: None, pruned }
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

    /// Takes the next links of the chain that has begun.
    pub fn check(&mut self, links: &[Link]) -> Result<()> {
        let signed = self.chain()?.check_signatures(links);
        links.iter().zip(signed).try_for_each(|(link, is_signed)| self.check_link(link, is_signed))
    }

    fn chain(&mut self) -> Result<&mut ChainVerifier> {
        self.current.as_mut().ok_or_else(|| broken(0, "no chain has begun".to_owned()))
    }

    fn check_link(&mut self, link: &Link, is_signed: bool) -> Result<()> {
        let number = self.verified.len();
        self.chain()?.check(link, is_signed).map_err(|fault| self.place(number, fault))?;
        let (Record { event, time, actor, .. }, numbers) = about_chains(&link.body).unwrap_or_default();
        match (event.as_str(), &numbers[..]) {
            (NEW_CHAIN, &[new]) if number == 0 => {
                let before = self.registered.replace(new as usize);
                if before.is_some_and(|before| before + 1 != new as usize) {
                    return Err(broken(link.seq, format!("chain {new} was registered anew, so records were removed")));
                }
            }
            (NEW_CHAIN, _) => {}
            _ if number > 0 && link.seq == 1 => return Err(self.missing(number)),
            (UNSIGNED, _) => {
                let last = link.seq - 1;
                let message = format!(
                    "record {last} had no signature of the host's at {time}, so records up to it were added or rewritten"
                );
                return Err(self.place(number, broken(last, message)));
            }
            (RESTORE, _) if time > self.taken => self.restores.push(Restore { time, actor, through: numbers }),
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
        if found < registered {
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
        let gone = Vec::from_iter((found..self.checkpoint.len()).map(|number| (number, self.missing(number))));
        self.parted.extend(gone);
        match self.difference_from_checkpoint() {
            Some(difference) => Err(difference),
            None => Ok(self.verified),
        }
    }

    /// A restore explains a chain only if its backup ended before the checkpoint's record.
    fn difference_from_checkpoint(&mut self) -> Option<Break> {
        let cause = |number: usize| {
            let is_older =
                |restore: &&Restore| *restore.through.get(number).unwrap_or(&0) < self.checkpoint[number].seq;
            self.restores.iter().find(is_older)
        };
        if let Some(place) = self.parted.iter().position(|(number, _)| cause(*number).is_none()) {
            return Some(self.parted.swap_remove(place).1);
        }
        let number = self.parted.first()?.0;
        let restore = cause(number)?.clone();
        let seq = restore.through.get(number).unwrap_or(&0) + 1;
        let by = restore.actor.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default();
        let message = format!(
            "the host was restored from a backup at {}{by}, as a signed record says, and that backup ended before the \
             checkpoint. The rest verifies. If that restore was meant, take a new checkpoint",
            restore.time
        );
        Some(Break { seq, message, restore: Some(restore) })
    }

    fn end_chain(&mut self) -> Result<()> {
        let number = self.verified.len();
        let Some(chain) = self.current.take() else { return Ok(()) };
        let (verified, parted) = chain.finish().map_err(|fault| self.place(number, fault))?;
        self.parted.extend(parted.map(|fault| (number, self.place(number, fault))));
        self.verified.push(verified);
        Ok(())
    }

    fn missing(&self, number: usize) -> Break {
        broken(1, format!("the chain {} is missing", chain_name(&self.root, number)))
    }

    fn place(&self, number: usize, Break { seq, message, .. }: Break) -> Break {
        broken(
            seq,
            if number == 0 { message } else { format!("in the chain {}, {message}", chain_name(&self.root, number)) },
        )
    }
}

/// A record that is about the chains themselves, with the numbers in it.
fn about_chains(body: &[u8]) -> Option<(Record, Vec<i64>)> {
    let json = str::from_utf8(body).ok().filter(|json| json.contains("\"event\":\"audit."))?;
    let record = serde_json::from_str::<Record>(json).ok().filter(|record| record.category == Category::Admin)?;
    let numbers = record
        .detail
        .as_ref()?
        .split_once('=')?
        .1
        .split(',')
        .map(|number| number.parse().ok())
        .collect::<Option<_>>()?;
    Some((record, numbers))
}

//! Operations on the policy as a whole, and on whose files it trusts.

use std::sync::Arc;

use super::input::{File, Text, at};
use super::output::failed;
use super::{Download, operations};
use crate::artifact::SkillFile;
use crate::manage::apply::{self, Mode};
use crate::manage::publishers::{self, Requirements};
use crate::manage::trail::{self, PolicyAccepted};
use crate::manage::{Plan, PolicyFile, PublisherView, Removed, exporting, reviewing};
use crate::policy::Publisher;
use crate::policy::document::{Document, Variables, parse_variable};

operations! { host, _file;
    /// The whole policy, with no secrets.
    GET "/policy"
    get_policy() -> Document {
        reviewing::export_policy(&host).await?
    }

    /// The same as a TOML file.
    GET "/policy/file"
    export_policy(
        /// Each is NAME=VALUE. Where the value stands, the file has the variable.
        #[serde(default)]
        variables: Vec<String>,
    ) -> Download {
        let variables = variables.iter().map(|text| at("variables", parse_variable(text))).collect::<Result<_, _>>()?;
        Download::of(&host, "policy.toml", exporting::policy_text(&host, &variables).await?.as_bytes()).await?
    }

    /// The .wasm files that the policy names, as a tar file.
    GET "/policy/skills"
    export_skills(agent: Option<String>) -> Download {
        Download::written_by(&host, "skills.tar", async |file| {
            let mut archive = tar::Builder::new(file);
            let add = |name: &str, bytes: &[u8]| {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                header.set_mode(0o644);
                archive.append_data(&mut header, name, bytes).map_err(|error| failed(&host, error))
            };
            exporting::skill_files(&host, agent.as_deref(), &[], add).await?;
            archive.finish().map_err(|error| failed(&host, error))
        })
        .await?
    }

    /// Makes the host's policy that of a TOML file, all of it or nothing.
    #[Asks]
    #[Large]
    PUT "/policy"
    apply_policy(
        policy: Text,
        #[serde(default)] variables: Variables,
        /// The .wasm files that this host does not have yet.
        #[serde(default)]
        skills: Vec<File>,
        /// Only say what would change.
        #[serde(default)]
        dry_run: bool,
        /// Change nothing unless every skill would then be ready.
        #[serde(default)]
        require_ready: bool,
        /// That of a dry run's answer. Nothing is changed if the host's policy has changed since.
        revision: Option<i64>,
    ) -> Plan {
        let skills = skills.into_iter().map(|file| Arc::new(SkillFile::read(file.bytes))).collect();
        let file = PolicyFile { name: "the text".to_owned(), text: policy.0, variables, skills };
        apply::apply(&host, &file, Mode { dry_run, require_ready, revision }).await?
    }

    /// Vouches for a policy that was changed in the store, past Writ. It takes an owner's key.
    #[Asks]
    POST "/policy/acceptance"
    accept_policy() -> PolicyAccepted {
        trail::accept_policy(&host).await?
    }

    /// The keys whose signatures or approvals are trusted.
    GET "/publishers"
    list_publishers() -> Vec<PublisherView> {
        publishers::list(&host).await?
    }

    /// Trusts the skills that a key signs, or its approvals. It takes an owner's key.
    POST "/publishers"
    add_publisher(
        name: String,
        /// A fingerprint, or a public key.
        key: String,
        /// Take its approvals, in place of its skills.
        #[serde(default)]
        reviewer: bool,
    ) -> PublisherView {
        publishers::add(&host, &name, Publisher { fingerprint: at("key", publishers::parse_key(&key))?, reviewer })
            .await?
    }

    /// Stops trusting a key. It takes an owner's key.
    #[Asks]
    DELETE "/publishers/{name}"
    remove_publisher(name: String) -> Removed {
        publishers::remove(&host, &name).await?
    }

    /// Whether a skill needs a trusted signature, and an approval.
    GET "/requirements"
    get_requirements() -> Requirements {
        publishers::requirements(&host).await?
    }

    /// Changes whether a skill needs a trusted signature, and an approval. It takes an owner's key.
    #[Asks]
    PATCH "/requirements"
    set_requirements(signatures: Option<bool>, approvals: Option<bool>) -> Requirements {
        publishers::require(&host, signatures, approvals).await?
    }
}

//! `writ new`, `writ build`, `writ key`, `writ sign` and `writ push`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Context;
use super::output::{fields, list, say, warn};
use super::progress::Progress;
use crate::artifact::{self, SkillFile, Tool};
use crate::author::{Choices, Language, oci, scaffold};
use crate::manage::{Error, Result, Source, read_key};
use crate::policy::{judge, quoted};
use crate::review::Inspection;
use crate::trust::PrivateKey;

pub const KEY_FILE: &str = "writ.key";

#[derive(Args)]
pub struct New {
    /// The skill's name, and its new folder
    name: PathBuf,
    /// The language to write it in
    #[arg(long, value_name = "rust|python|js|prompt")]
    lang: Language,
    /// The tools that it will use, such as kv,http
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tools: Vec<Tool>,
}

#[derive(Args)]
pub struct Build {
    /// A folder, a zip or a git URL
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the skill [default: NAME.wasm in the folder, or else here]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    choices: ChoiceArgs,
}

#[derive(Args)]
pub struct ChoiceArgs {
    /// Declare these tools for a folder, in place of its `required_tools`. A published Agent Skill has no such list
    #[arg(long, value_name = "none|A,B", value_parser = parse_tools)]
    tools: Option<BTreeSet<Tool>>,
    /// Also pack this Python package, such as 'pypdf>=5'. `python` gives a prompt skill the interpreter alone
    #[arg(long = "with", value_name = "PACKAGE")]
    packages: Vec<String>,
}

#[derive(Subcommand)]
pub enum Key {
    /// Write a new private key to a file, and print its public half
    New {
        #[arg(default_value = KEY_FILE)]
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct Sign {
    file: PathBuf,
    /// The private key's file
    #[arg(long, value_name = "FILE", default_value = KEY_FILE)]
    key: PathBuf,
    /// Where to write the signed file [default: in place]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
#[command(after_help = "Credentials come from WRIT_REGISTRY_USER and WRIT_REGISTRY_PASSWORD, or from `docker login`.")]
pub struct Push {
    file: PathBuf,
    #[arg(value_name = "oci://REGISTRY/NAME:TAG")]
    reference: String,
}

pub fn new(New { name, lang, tools }: New, context: &Context) -> Result<()> {
    context.refuse_agent_flag("new");
    scaffold(context.output(&name)?.path(), lang, &tools.iter().copied().collect())?;
    let folder = name.display();
    let install = match lang {
        Language::Js => "  npm install\n",
        Language::Rust | Language::Python | Language::Prompt => "",
    };
    let granted = BTreeSet::from_iter(tools.into_iter().chain((lang == Language::Prompt).then_some(Tool::Llm)));
    let grant = String::from_iter(granted.into_iter().map(|tool| match tool.facts().example {
        Some((_, rule)) => format!(" --grant {}", quoted(&format!("{tool}={rule}"))),
        None => format!(" --grant {tool}"),
    }));
    let words = format!("Made {folder}. Next:\n  cd {folder}\n{install}  writ run . hello{grant}\n  writ build");
    context.done(&json!({ "folder": name.to_string_lossy() }), &words);
    Ok(())
}

pub async fn build(Build { dir, output, choices }: Build, context: &Context) -> Result<()> {
    context.refuse_agent_flag("build");
    let no_folder = || Error::Refused(format!("{} is no folder; give the one that holds SKILL.md", dir.display()));
    if !dir.exists() && !dir.to_string_lossy().contains([':', '#']) {
        return Err(no_folder());
    }
    let check = async |source: &Source| if matches!(source, Source::File(_)) { Err(no_folder()) } else { Ok(()) };
    let file = context.read_skill_with(&dir, true, choices.into(), check).await?;
    let inspection = Inspection::of_file(&file, &context.locate()?.1.limits);
    let output = output.unwrap_or_else(|| {
        let name = format!("{}.wasm", inspection.name.as_deref().unwrap_or_default());
        if dir.is_dir() { dir.join(name) } else { name.into() }
    });
    context.output(&output)?.write(file.bytes())?;
    let mut value = json!(inspection);
    value["file"] = output.to_string_lossy().into();
    context.done(
        &value,
        &format!("Wrote {} ({}). Tools: {}.", output.display(), inspection.digest.short(), list(&inspection.declared)),
    );
    inspection.warnings.iter().for_each(|warning| warn(warning));
    super::files::say_what_cannot_run(&inspection.cannot_run);
    Ok(())
}

pub fn key(Key::New { file }: Key, context: &Context) -> Result<()> {
    context.refuse_agent_flag("key");
    let key = PrivateKey::generate();
    context.output(&file)?.write_secret(&key.expose())?;
    let public = key.public();
    let fingerprint = key.public().fingerprint();
    context.show(&json!({ "file": file.to_string_lossy(), "public_key": public, "fingerprint": fingerprint }), |_| {
        fields([("public key", public.to_string()), ("fingerprint", fingerprint.to_string())])
    });
    say(&format!("Keep {} secret. An operator trusts it with: writ publisher add NAME {fingerprint}", file.display()));
    say("For a reviewer's key, the operator adds --reviewer.");
    Ok(())
}

pub async fn sign(Sign { file, key, output }: Sign, context: &Context) -> Result<()> {
    context.refuse_agent_flag("sign");
    if output.is_none() && !file.is_file() {
        return Err(Error::Refused(format!(
            "{} is no file to sign in place; check its path, or give -o FILE",
            file.display()
        )));
    }
    let key = read_key(&key)?;
    let skill = admissible(&file, context).await?;
    let output = output.unwrap_or(file);
    let signed = SkillFile::read(artifact::sign(skill.bytes(), &key));
    context.output(&output)?.write(signed.bytes())?;
    let digest = signed.manifest().digest;
    let signer = key.public().fingerprint();
    context.done(
        &json!({ "digest": digest, "signer": signer }),
        &format!("Signed {} ({}) as {signer}.", output.display(), digest.short()),
    );
    Ok(())
}

pub async fn push(Push { file, reference }: Push, context: &Context) -> Result<()> {
    context.refuse_agent_flag("push");
    let skill = admissible(&file, context).await?;
    let progress = Progress::default();
    progress.step("Pushing");
    let pinned = oci::push(&skill, &reference, &context.locate()?.1).await?;
    progress.end();
    context.show(&json!({ "reference": pinned, "digest": skill.manifest().digest }), |_| pinned.clone());
    Ok(())
}

impl From<ChoiceArgs> for Choices {
    fn from(ChoiceArgs { tools, packages }: ChoiceArgs) -> Self {
        Self { tools, packages }
    }
}

fn parse_tools(text: &str) -> std::result::Result<BTreeSet<Tool>, String> {
    if text == "none" { Ok(BTreeSet::new()) } else { text.split(',').map(str::parse).collect() }
}

async fn admissible(source: &Path, context: &Context) -> Result<Arc<SkillFile>> {
    let file = context.read_skill(source).await?;
    let problems = judge(file.manifest());
    if problems.is_empty() { Ok(file) } else { Err(Error::Inadmissible(problems)) }
}

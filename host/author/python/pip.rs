//! Gets packages with pip, from whatever index it is set up for. Only wheels are taken, so nothing of theirs runs here.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::requirements::Requirements;
use crate::author::program::output;
use crate::author::scaffold::helper;
use crate::author::{Error, Result};
use crate::config;

/// Wheels of pure Python always fit. These are the names that builds for the interpreter's platform go by.
const TARGET: [&str; 4] =
    ["--python-version=3.14", "--platform=wasi_0_0_0_wasm32", "--platform=wasm32_wasip2", "--platform=wasm32_wasi"];
/// These have no pure wheel, and work without their native code. So any wheel of theirs serves as a pure one.
const NATIVE_CODE_IS_OPTIONAL: [&str; 2] = ["markupsafe", "pyyaml"];

/// Installs all that it can into a new folder in `work`, and returns that, with the reason for each of the others.
pub(super) fn install(work: &Path, wanted: &Requirements) -> Result<(PathBuf, BTreeMap<String, String>)> {
    let target = work.join("installed");
    let mut missing = BTreeMap::new();
    if wanted.0.is_empty() {
        return Ok((target, missing));
    }
    offer_as_pure(work, wanted)?;
    let install = |more: &[&str], lines: &[String]| {
        pip(
            work,
            &[
                &[
                    "install",
                    "--quiet",
                    "--no-compile",
                    "--ignore-installed",
                    "--target=installed",
                    "--find-links=wheels",
                ],
                &TARGET[..],
                more,
            ]
            .concat(),
            lines,
        )
    };
    let mut chosen = Vec::new();
    for (name, requirement) in &wanted.0 {
        if !requirement.is_plain {
            missing.insert(name.clone(), "its requirement has a URL, a path or an option".to_owned());
            continue;
        }
        // Left free, pip would go back through the years until it found a release without native dependencies.
        let line = std::slice::from_ref(&requirement.line);
        let report = install(&["--no-deps", "--dry-run", "--report=-"], line)?
            .and_then(|report| serde_json::from_str::<Value>(&report).ok());
        let Some(report) = report else {
            missing.insert(name.clone(), format!("the index has no pure-Python or WASI wheel of {name}"));
            continue;
        };
        // None is chosen if its marker says that it is not needed.
        let Some(version) = report["install"][0]["metadata"]["version"].as_str() else { continue };
        let with_this = [&chosen[..], line, &[format!("{name}=={version}")]].concat();
        match install(&["--dry-run"], &with_this)? {
            Some(_) => chosen = with_this,
            None => drop(
                missing
                    .insert(name.clone(), format!("{name} depends on a package that has no pure-Python or WASI wheel")),
            ),
        }
    }
    if !chosen.is_empty() && install(&[], &chosen)?.is_none() {
        return Err(Error::Refused(format!(
            "pip found {} and then could not install them; try again",
            chosen.join(", ")
        )));
    }
    Ok((target, missing))
}

/// Installs a program for this machine into `target`.
pub(super) fn install_program(work: &Path, requirement: &str, target: &Path) -> Result<()> {
    let options = ["install", "--quiet", "--no-deps", &format!("--target={}", target.display())];
    pip(work, &options, &[requirement.to_owned()])?.map(drop).ok_or_else(|| {
        Error::Refused(format!(
            "pip has no wheel of {requirement} for this machine; install it yourself, and put it on the path"
        ))
    })
}

fn offer_as_pure(work: &Path, wanted: &Requirements) -> Result<()> {
    let wheels = work.join("wheels");
    fs::create_dir_all(&wheels).map_err(config::Error::io("make", &wheels))?;
    for name in NATIVE_CODE_IS_OPTIONAL {
        let line = wanted.0.get(name).filter(|asked| asked.is_plain).map_or(name, |asked| &asked.line);
        let options =
            ["download", "--no-deps", "--dest=wheels", "--python-version=3.11", "--platform=manylinux2014_x86_64"];
        pip(work, &options, &[line.to_owned()])?;
    }
    for entry in wheels.read_dir().map_err(config::Error::io("read", &wheels))?.flatten().collect::<Vec<_>>() {
        let release = Vec::from_iter(entry.file_name().to_string_lossy().split('-').take(2)).join("-");
        fs::rename(entry.path(), wheels.join(format!("{release}-py3-none-any.whl")))
            .map_err(config::Error::io("write to", &wheels))?;
    }
    Ok(())
}

/// Its stdout, or `None` if the index has nothing that fits.
fn pip(work: &Path, options: &[&str], lines: &[String]) -> Result<Option<String>> {
    let mut command = Command::new("python3");
    // `-E` keeps PYTHONPATH from choosing the pip. `work` holds nothing that a skill has named.
    command
        .args(["-E", "-c", helper!("python/wheels_only_pip.py")])
        .args(options)
        .args(["--only-binary=:all:", "--disable-pip-version-check", "--"])
        .args(lines);
    match output(work, &mut command, "Python skills need Python 3 with pip, to get their packages and their build tool")
    {
        Ok(said) => Ok(Some(said)),
        // pip has one exit status for every failure, and also reports an index that it cannot reach as an empty one.
        Err(Error::Toolchain(_, said))
            if [
                "No matching distribution",
                "ResolutionImpossible",
                "Invalid requirement",
                "Writ builds no package",
            ]
            .iter()
            .any(|words| said.contains(words))
                && !["Retrying", "Could not fetch"].iter().any(|words| said.contains(words)) =>
        {
            Ok(None)
        }
        Err(Error::Toolchain(_, said)) => Err(Error::Toolchain("pip".to_owned(), said)),
        Err(error) => Err(error),
    }
}

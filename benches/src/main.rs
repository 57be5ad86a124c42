//! Writes a benchmark's tables as CSV files, and `suite.json`, which describes them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use clap::{Parser, ValueEnum};
use threescore_benches::{Table, tpcds, tpch};

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    Tpch,
    Tpcds,
}

/// Generates benchmark data. `benches/run` calls this.
#[derive(Parser)]
struct Arguments {
    suite: Suite,
    #[arg(long)]
    scale: f64,
    /// The folder to write to.
    #[arg(long)]
    output: PathBuf,
}

fn main() -> ExitCode {
    match generate(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn generate(arguments: &Arguments) -> io::Result<()> {
    let Arguments { suite, scale, output } = arguments;
    if !(scale.is_finite() && *scale > 0.0) {
        return Err(io::Error::other("the scale must be greater than zero"));
    }
    let (tables, queries) = match suite {
        Suite::Tpch => (tpch::tables(), tpch::queries(*scale)),
        Suite::Tpcds => (tpcds::tables(), Vec::new()),
    };
    fs::create_dir_all(output)?;
    let write = |table: &Table| {
        let mut file = BufWriter::new(File::create(output.join(format!("{}.csv", table.name)))?);
        match suite {
            Suite::Tpch => tpch::write_rows(table.name, *scale, &mut file)?,
            Suite::Tpcds => tpcds::write_rows(table.name, *scale, &mut file)?,
        }
        file.flush()
    };
    thread::scope(|scope| {
        let writers: Vec<_> = tables.iter().map(|table| scope.spawn(|| write(table))).collect();
        let failed = |_| io::Error::other("the generator panicked");
        writers.into_iter().try_for_each(|writer| writer.join().map_err(failed)?)
    })?;
    // Last, so that its presence says that the rest is whole.
    let description = serde_json::json!({ "tables": tables, "queries": queries });
    fs::write(output.join("suite.json"), description.to_string())
}

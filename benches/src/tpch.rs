//! TPC-H, from the `tpchgen` crate: its rows, and its query templates filled in with the
//! parameters for which the specification gives answers.

use std::io::{self, Write};

use tpchgen::csv::*;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::q_and_a::{answers_sf1, queries};
use tpchgen::text::TextPool;

use crate::{Query, Table, unknown_table, write_lines};

pub fn tables() -> Vec<Table> {
    let table = |name, key, replicated, columns: &str| Table {
        name,
        columns: columns.replace(", ", " NOT NULL, ") + " NOT NULL",
        key,
        replicated,
    };
    vec![
        table(
            "region",
            "r_regionkey",
            true,
            "r_regionkey int, r_name char(25), r_comment varchar(152)",
        ),
        table(
            "nation",
            "n_nationkey",
            true,
            "n_nationkey int, n_name char(25), n_regionkey int, n_comment varchar(152)",
        ),
        table(
            "supplier",
            "s_suppkey",
            true,
            "s_suppkey int, s_name char(25), s_address varchar(40), s_nationkey int, \
             s_phone char(15), s_acctbal decimal(15,2), s_comment varchar(101)",
        ),
        table(
            "customer",
            "c_custkey",
            false,
            "c_custkey int, c_name varchar(25), c_address varchar(40), c_nationkey int, \
             c_phone char(15), c_acctbal decimal(15,2), c_mktsegment char(10), \
             c_comment varchar(117)",
        ),
        table(
            "part",
            "p_partkey",
            false,
            "p_partkey int, p_name varchar(55), p_mfgr char(25), p_brand char(10), \
             p_type varchar(25), p_size int, p_container char(10), p_retailprice decimal(15,2), \
             p_comment varchar(23)",
        ),
        table(
            "partsupp",
            "ps_partkey",
            false,
            "ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost decimal(15,2), \
             ps_comment varchar(199)",
        ),
        table(
            "orders",
            "o_orderkey",
            false,
            "o_orderkey bigint, o_custkey int, o_orderstatus char(1), o_totalprice decimal(15,2), \
             o_orderdate date, o_orderpriority char(15), o_clerk char(15), o_shippriority int, \
             o_comment varchar(79)",
        ),
        table(
            "lineitem",
            "l_orderkey",
            false,
            "l_orderkey bigint, l_partkey int, l_suppkey int, l_linenumber int, \
             l_quantity decimal(15,2), l_extendedprice decimal(15,2), l_discount decimal(15,2), \
             l_tax decimal(15,2), l_returnflag char(1), l_linestatus char(1), l_shipdate date, \
             l_commitdate date, l_receiptdate date, l_shipinstruct char(25), l_shipmode char(10), \
             l_comment varchar(44)",
        ),
    ]
}

/// As CSV, without a header.
pub fn write_rows(table: &str, scale: f64, out: &mut dyn Write) -> io::Result<()> {
    let (words, text) = (Distributions::static_default(), TextPool::get_or_init_default());
    macro_rules! rows {
        ($generator:ident, $format:ident, $($argument:expr),+) => {{
            let generator = $generator::new_with_distributions_and_text_pool($($argument),+);
            write_lines(generator.iter().map($format::new), out)
        }};
    }
    match table {
        "region" => rows!(RegionGenerator, RegionCsv, words, text),
        "nation" => rows!(NationGenerator, NationCsv, words, text),
        "supplier" => rows!(SupplierGenerator, SupplierCsv, scale, 1, 1, words, text),
        "customer" => rows!(CustomerGenerator, CustomerCsv, scale, 1, 1, words, text),
        "part" => rows!(PartGenerator, PartCsv, scale, 1, 1, words, text),
        "partsupp" => {
            let generator = PartSuppGenerator::new_with_text_pool(scale, 1, 1, text);
            write_lines(generator.iter().map(PartSuppCsv::new), out)
        }
        "orders" => rows!(OrderGenerator, OrderCsv, scale, 1, 1, words, text),
        "lineitem" => rows!(LineItemGenerator, LineItemCsv, scale, 1, 1, words, text),
        other => Err(unknown_table(other)),
    }
}

pub fn queries(scale: f64) -> Vec<Query> {
    let query = |number| {
        let mut sql = single_statement(queries::query(number)?);
        let parameters = parameters(number, scale);
        // Backwards, so that `:10` is not taken for `:1`.
        for (index, value) in parameters.split(',').collect::<Vec<_>>().iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        match number {
            2 | 18 | 21 => sql += "\nlimit 100",
            3 => sql += "\nlimit 10",
            10 => sql += "\nlimit 20",
            _ => {}
        }
        Some(Query { number, sql, answer: answers_sf1::answer(number).filter(|_| scale == 1.0) })
    };
    (1..=22).filter_map(query).collect()
}

/// Turns query 15's view into a WITH, and drops a precision that PostgreSQL's grammar lacks.
fn single_statement(template: &str) -> String {
    let template = template.replace(":s", "").replace("day (3)", "day");
    let statements: Vec<_> = template.split(';').map(str::trim).collect();
    match statements[0].strip_prefix("create view").and_then(|view| view.split_once(" as")) {
        Some((name, definition)) => format!("with{name} as ({definition})\n{}", statements[1]),
        None => statements[0].to_owned(),
    }
}

fn parameters(number: i32, scale: f64) -> String {
    let values = match number {
        1 => "90",
        2 => "15,BRASS,EUROPE",
        3 => "BUILDING,1995-03-15",
        4 => "1993-07-01",
        5 => "ASIA,1994-01-01",
        6 => "1994-01-01,0.06,24",
        7 => "FRANCE,GERMANY",
        8 => "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
        9 => "green",
        10 => "1993-10-01",
        11 => return format!("GERMANY,{:.10}", 0.0001 / scale),
        12 => "MAIL,SHIP,1994-01-01",
        13 => "special,requests",
        14 => "1995-09-01",
        15 => "1996-01-01",
        16 => "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
        17 => "Brand#23,MED BOX",
        18 => "300",
        19 => "Brand#12,Brand#23,Brand#34,1,10,20",
        20 => "forest,1994-01-01,CANADA",
        21 => "SAUDI ARABIA",
        _ => "13,31,23,29,30,18,17",
    };
    values.to_owned()
}

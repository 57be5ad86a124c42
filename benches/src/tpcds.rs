//! TPC-DS, from the `tpcdsgen` crate. It names the columns, and their types follow from the names.

use std::io::{self, Write};

use tpcdsgen::config::{SessionBuilder, Table as Source};
use tpcdsgen::csv::*;
use tpcdsgen::row::*;

use crate::{Table, unknown_table, write_lines};

/// Each table's name, generator and format, the table whose rows drive the generator, and the column
/// to hash it on. The rest are replicated. Sales and their returns meet on the item.
macro_rules! tables {
    ($($name:literal $generator:ident $format:ident $source:ident $($key:literal)?,)*) => {
        pub fn tables() -> Vec<Table> {
            vec![$(describe($name, $format::header(), &[$($key)?])),*]
        }

        /// As CSV, without a header.
        pub fn write_rows(table: &str, scale: f64, out: &mut dyn Write) -> io::Result<()> {
            let session = SessionBuilder::new().with_scale_factor(scale).build();
            let session = session.map_err(|error| io::Error::other(error.to_string()))?;
            match table {
                $($name => {
                    let count = session.get_scaling().get_row_count(Source::$source);
                    let rows = $generator::new(session, count);
                    write_lines(rows.map(|row| $format::new(&row).to_string()), out)
                })*
                other => Err(unknown_table(other)),
            }
        }
    };
}

tables! {
    "call_center" CallCenterRowGenerator CallCenterCsv CallCenter,
    "catalog_page" CatalogPageRowGenerator CatalogPageCsv CatalogPage,
    "catalog_returns" CatalogReturnsRowGenerator CatalogReturnsCsv CatalogSales "cr_item_sk",
    "catalog_sales" CatalogSalesRowGenerator CatalogSalesCsv CatalogSales "cs_item_sk",
    "customer" CustomerRowGenerator CustomerCsv Customer,
    "customer_address" CustomerAddressRowGenerator CustomerAddressCsv CustomerAddress,
    "customer_demographics" CustomerDemographicsRowGenerator CustomerDemographicsCsv CustomerDemographics,
    "date_dim" DateDimRowGenerator DateDimCsv DateDim,
    "household_demographics" HouseholdDemographicsRowGenerator HouseholdDemographicsCsv HouseholdDemographics,
    "income_band" IncomeBandRowGenerator IncomeBandCsv IncomeBand,
    "inventory" InventoryRowGenerator InventoryCsv Inventory "inv_item_sk",
    "item" ItemRowGenerator ItemCsv Item,
    "promotion" PromotionRowGenerator PromotionCsv Promotion,
    "reason" ReasonRowGenerator ReasonCsv Reason,
    "ship_mode" ShipModeRowGenerator ShipModeCsv ShipMode,
    "store" StoreRowGenerator StoreCsv Store,
    "store_returns" StoreReturnsRowGenerator StoreReturnsCsv StoreSales "sr_item_sk",
    "store_sales" StoreSalesRowGenerator StoreSalesCsv StoreSales "ss_item_sk",
    "time_dim" TimeDimRowGenerator TimeDimCsv TimeDim,
    "warehouse" WarehouseRowGenerator WarehouseCsv Warehouse,
    "web_page" WebPageRowGenerator WebPageCsv WebPage,
    "web_returns" WebReturnsRowGenerator WebReturnsCsv WebSales "wr_item_sk",
    "web_sales" WebSalesRowGenerator WebSalesCsv WebSales "ws_item_sk",
    "web_site" WebSiteRowGenerator WebSiteCsv WebSite,
}

/// The endings of integer columns.
const INTEGERS: &str = "_sk _quantity _on_hand _order_number _ticket_number _page_number \
    _catalog_number _count _seq _bound _employees _sq_ft _floor_space _mkt_id _market_id \
    _division _division_id _company _company_id _brand_id _class_id _category_id _manufact_id \
    _manager_id _birth_day _birth_month _birth_year _estimate _target d_year d_fy_year _dow _moy \
    _dom _qoy _ly _lq t_time t_hour t_minute t_second";

fn describe(name: &'static str, header: &'static str, key: &[&'static str]) -> Table {
    let replicated = key.is_empty();
    let columns = header.split(',').map(|it| format!("{it} {}", type_of(it, !replicated)));
    let key = key.first().copied().or(header.split(',').next()).unwrap_or_default();
    Table { name, columns: columns.collect::<Vec<_>>().join(", "), key, replicated }
}

fn type_of(column: &str, in_fact_table: bool) -> &'static str {
    let ends = |endings: &str| endings.split_whitespace().any(|ending| column.ends_with(ending));
    if ends(INTEGERS) {
        "int"
    } else if ends("_date") {
        "date"
    } else if column == "p_cost" {
        "decimal(15,2)"
    } else if in_fact_table || ends("_price _cost") {
        "decimal(7,2)"
    } else if ends("_gmt_offset centage") {
        "decimal(5,2)"
    } else {
        "varchar(200)"
    }
}

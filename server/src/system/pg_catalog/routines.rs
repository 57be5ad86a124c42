//! Functions, aggregates and operators.

use threescore_functions::{Kind, Volatility};
use threescore_storage::{FIRST_LOGIN, Oid};

use crate::system::model::Routine;
use crate::system::model::namespace::PG_CATALOG;
use crate::system::{SystemView, Views, view};

const INTERNAL_LANGUAGE: Oid = 12;

pub fn register(views: &mut Views) {
    views.add_cached(pg_proc());
    views.add_cached(pg_operator());
    views.add(view! { pg_catalog.pg_language = 2612, |_| for language in [INTERNAL_LANGUAGE] => {
        oid: oid = language,
        lanname: name = "internal",
        lanowner: oid = FIRST_LOGIN,
        lanispl: bool = false,
        lanpltrusted: bool = false,
        lanplcallfoid: oid = 0,
        laninline: oid = 0,
        lanvalidator: oid = 0,
        lanacl: _text,
    }});
    views.add_cached(view! { pg_catalog.pg_aggregate = 2600, |_|
        for routine in Routine::functions().filter(|it| it.kind == Kind::Aggregate) => {
            aggfnoid: regproc = routine.id,
            aggkind: char, aggnumdirectargs: int2, aggtransfn: regproc, aggfinalfn: regproc,
            aggcombinefn: regproc, aggserialfn: regproc, aggdeserialfn: regproc,
            aggmtransfn: regproc, aggminvtransfn: regproc, aggmfinalfn: regproc,
            aggfinalextra: bool, aggmfinalextra: bool, aggfinalmodify: char, aggmfinalmodify: char,
            aggsortop: oid, aggtranstype: oid, aggtransspace: int4, aggmtranstype: oid,
            aggmtransspace: int4, agginitval: text, aggminitval: text,
        }
    });
}

fn pg_proc() -> SystemView {
    view! { pg_catalog.pg_proc = 1255, |_| for routine in Routine::functions() => {
        oid: oid = routine.id,
        proname: name = routine.name,
        pronamespace: oid = PG_CATALOG,
        proowner: oid = FIRST_LOGIN,
        prolang: oid = INTERNAL_LANGUAGE,
        procost: float4,
        prorows: float4,
        provariadic: oid = routine.arguments().find(|it| it.0 == 'v').map_or(0, |it| it.2),
        prosupport: regproc = 0,
        prokind: char = match routine.kind {
            Kind::Aggregate => 'a',
            Kind::Window => 'w',
            Kind::Scalar | Kind::Set => 'f',
        },
        prosecdef: bool = false,
        proleakproof: bool = false,
        proisstrict: bool = routine.strict,
        proretset: bool = routine.kind == Kind::Set,
        provolatile: char = match routine.volatility {
            Volatility::Immutable => 'i',
            Volatility::Stable => 's',
            Volatility::Volatile => 'v',
        },
        proparallel: char = 's',
        pronargs: int2 = routine.parameters.len(),
        pronargdefaults: int2 = routine.optional,
        prorettype: oid = routine.result_type(),
        proargtypes: oidvector = routine.parameter_types(),
        proallargtypes: _oid = has_modes(routine)
            .then(|| routine.arguments().map(|(_, _, ty)| ty).collect::<Vec<_>>()),
        proargmodes: _char = has_modes(routine)
            .then(|| routine.arguments().map(|(mode, _, _)| mode).collect::<Vec<_>>()),
        proargnames: _text = (routine.arguments().any(|(_, name, _)| !name.is_empty()))
            .then(|| routine.arguments().map(|(_, name, _)| name).collect::<Vec<_>>()),
        proargdefaults: text,
        protrftypes: _oid,
        prosrc: text = routine.name,
        probin: text, prosqlbody: text, proconfig: _text, proacl: _text,
    }}
}

fn has_modes(routine: &Routine) -> bool {
    routine.arguments().any(|(mode, _, _)| mode != 'i')
}

fn pg_operator() -> SystemView {
    view! { pg_catalog.pg_operator = 2617, |_|
        for (operator, types) in Routine::operators().map(|it| (it, it.parameter_types())) => {
            oid: oid = operator.id,
            oprname: name = operator.name,
            oprnamespace: oid = PG_CATALOG,
            oprowner: oid = FIRST_LOGIN,
            oprkind: char = if types.len() == 1 { 'l' } else { 'b' },
            oprcanmerge: bool = false,
            oprcanhash: bool = false,
            oprleft: oid = if types.len() == 1 { 0 } else { types[0] },
            oprright: oid = types.last(),
            oprresult: oid = operator.result_type(),
            oprcom: oid = 0,
            oprnegate: oid = 0,
            oprcode: regproc = 0,
            oprrest: regproc = 0,
            oprjoin: regproc = 0,
        }
    }
}

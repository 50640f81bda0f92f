//! Translates functions and statements, and finds the values that are the same in every lane.
//!
//! A *region* is the stretch of code that runs under one mask. A local variable is uniform when one
//! region stores to it, stores only uniform values, and encloses every load.

use crate::expression::Value;
use crate::machine::{Kind, Result};
use naga::{Block, Expression, Function, Handle, LocalVariable, Module, Statement, valid::ModuleInfo};
use std::collections::{HashMap, HashSet};

/// A branch with fewer operations is cheaper to run under an empty mask than to skip.
const CHEAP_BRANCH: usize = 40;

#[derive(Clone)]
struct Translated {
    name: String,
    uniform_result: bool,
    cost: usize,
}

/// A module's functions, each translated once for each pattern of uniform arguments.
pub struct Functions<'a> {
    pub module: &'a Module,
    pub info: &'a ModuleInfo,
    translated: HashMap<(Handle<Function>, Vec<bool>), Translated>,
    pub code: String,
}

impl<'a> Functions<'a> {
    pub fn new(module: &'a Module, info: &'a ModuleInfo) -> Self {
        Self { module, info, translated: HashMap::new(), code: String::new() }
    }

    /// Translates a function that the driver calls, and gives its Rust name.
    pub fn entry(&mut self, name: &str) -> Result {
        let found = self.module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(name));
        let (handle, function) = found.ok_or(format!("no fn {name}"))?;
        Ok(self.translate(handle, vec![false; function.arguments.len()])?.name)
    }

    fn translate(&mut self, handle: Handle<Function>, uniform: Vec<bool>) -> Result<Translated> {
        if let Some(done) = self.translated.get(&(handle, uniform.clone())) {
            return Ok(done.clone());
        }
        let function = &self.module.functions[handle];
        let wgsl_name = function.name.as_deref().unwrap_or_default();
        let mut varying = HashSet::new();
        // Every local starts out uniform; each pass demotes some, until one demotes none.
        let (code, uniform_result, cost) = loop {
            let mut body = Body::new(self, handle, &uniform, varying.clone());
            let code = body.function().map_err(|error| format!("fn {wgsl_name} has {error}"))?;
            if body.demote() == varying.len() {
                break (code, body.uniform_result, body.cost);
            }
            varying = body.varying;
        };

        let pattern: String = uniform.iter().map(|&uniform| if uniform { 'u' } else { 'v' }).collect();
        let name = format!("{wgsl_name}_{pattern}");
        let mut arguments = String::new();
        for (i, (argument, &uniform)) in function.arguments.iter().zip(&uniform).enumerate() {
            arguments += &format!(", a{i}: {}", Kind::of_type(self.module, argument.ty)?.rust(uniform));
        }
        let result = match &function.result {
            Some(result) => Kind::of_type(self.module, result.ty)?.rust(uniform_result),
            None => "()",
        };
        self.code += &format!(
            "#[inline(always)]\nfn {name}(&mut self, env: Env<R, S, Settings>, m0: Mask<R, S>{arguments}) -> {result} {{
let lanes = env.lanes;\n{code}}}\n\n"
        );
        let done = Translated { name, uniform_result, cost };
        self.translated.insert((handle, uniform), done.clone());
        Ok(done)
    }
}

/// One pass over one function.
pub struct Body<'a, 'b> {
    pub functions: &'b mut Functions<'a>,
    pub handle: Handle<Function>,
    pub function: &'a Function,
    pub uniform_arguments: &'b [bool],
    pub varying: HashSet<Handle<LocalVariable>>,
    pub values: HashMap<Handle<Expression>, Value>,
    /// The regions around the current statement, outermost first.
    pub regions: Vec<usize>,
    pub loads: Vec<(Handle<LocalVariable>, Vec<usize>)>,
    stores: Vec<(Handle<LocalVariable>, usize)>,
    region_count: usize,
    uniform_result: bool,
    cost: usize,
}

impl<'a, 'b> Body<'a, 'b> {
    fn new(
        functions: &'b mut Functions<'a>,
        handle: Handle<Function>,
        uniform_arguments: &'b [bool],
        varying: HashSet<Handle<LocalVariable>>,
    ) -> Self {
        Self {
            function: &functions.module.functions[handle],
            functions,
            handle,
            uniform_arguments,
            varying,
            values: HashMap::new(),
            regions: vec![0],
            loads: Vec::new(),
            stores: Vec::new(),
            region_count: 1,
            uniform_result: false,
            cost: 0,
        }
    }

    /// Marks the locals that break the rule for uniform ones, and counts the varying ones.
    fn demote(&mut self) -> usize {
        for &(local, region) in &self.stores {
            let stored_elsewhere = self.stores.iter().any(|&(other, place)| other == local && place != region);
            let loaded_outside = self.loads.iter().any(|(other, around)| *other == local && !around.contains(&region));
            if stored_elsewhere || loaded_outside {
                self.varying.insert(local);
            }
        }
        self.varying.len()
    }

    pub fn mask(&self) -> String {
        format!("m{}", self.region())
    }

    fn region(&self) -> usize {
        self.regions[self.regions.len() - 1]
    }

    fn enter_region(&mut self) -> String {
        self.regions.push(self.region_count);
        self.region_count += 1;
        self.mask()
    }

    fn function(&mut self) -> Result {
        let mut code = String::new();
        for (handle, local) in self.function.local_variables.iter() {
            let kind = Kind::of_type(self.functions.module, local.ty)?;
            if matches!(kind, Kind::Vectors(_)) {
                return Err("a local Vector; make it private".into());
            }
            let start = match local.init {
                Some(init) => self.value(init)?.code,
                None => "Default::default()".into(),
            };
            let uniform = !self.varying.contains(&handle);
            let start = if uniform { start } else { kind.spread(&start) };
            code += &format!("let mut v{}: {} = {start};\n", handle.index(), kind.rust(uniform));
        }
        match self.function.body.split_last() {
            Some((Statement::Return { value }, statements)) => {
                code += &self.block(statements)?;
                if let Some(value) = value {
                    let value = self.value(*value)?;
                    self.uniform_result = value.uniform;
                    code += &format!("{}\n", value.code);
                }
            }
            _ => code += &self.block(&self.function.body)?,
        }
        Ok(code)
    }

    fn block(&mut self, statements: &[Statement]) -> Result {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Statement) -> Result {
        match statement {
            Statement::Emit(range) => {
                self.cost += range.clone().count();
                range.clone().map(|handle| self.emit(handle)).collect()
            }
            Statement::Block(block) => Ok(format!("{{\n{}}}\n", self.block(block)?)),
            Statement::Store { pointer, value } => self.store(*pointer, *value),
            Statement::If { condition, accept, reject } => self.branch(*condition, accept, reject),
            Statement::Loop { body, continuing, break_if: None } => self.repeat(body, continuing),
            Statement::Call { function, arguments, result } => {
                let arguments = arguments.iter().map(|&argument| self.value(argument)).collect::<Result<Vec<_>>>()?;
                let callee = self.functions.translate(*function, arguments.iter().map(|a| a.uniform).collect())?;
                self.cost += callee.cost;
                let list: String = arguments.iter().map(|argument| format!(", {}", argument.code)).collect();
                let call = format!("self.{}(env, {}{list})", callee.name, self.mask());
                match result {
                    Some(result) => self.bind(*result, call, callee.uniform_result),
                    None => Ok(call + ";\n"),
                }
            }
            // naga ends each branch of a function's last `if` with a return.
            Statement::Return { value: None } if self.ends_function(&self.function.body, statement) => {
                Ok(String::new())
            }
            other => Err(format!("{other:?}; use if, for, while and one final return")),
        }
    }

    fn ends_function(&self, block: &Block, target: &Statement) -> bool {
        match block.last() {
            Some(last) if std::ptr::eq(last, target) => true,
            Some(Statement::Block(inner)) => self.ends_function(inner, target),
            Some(Statement::If { accept, reject, .. }) => {
                self.ends_function(accept, target) || self.ends_function(reject, target)
            }
            _ => false,
        }
    }

    fn store(&mut self, pointer: Handle<Expression>, value: Handle<Expression>) -> Result {
        let (place, value) = (self.place(pointer)?, self.value(value)?);
        if let Expression::LocalVariable(local) = self.function.expressions[pointer] {
            self.stores.push((local, self.region()));
            if !value.uniform {
                self.varying.insert(local);
            } else if !self.varying.contains(&local) {
                return Ok(format!("{place} = {};\n", value.code));
            }
            // No one reads a local in the lanes that did not call its function.
            if self.region() == 0 {
                return Ok(format!("{place} = {};\n", value.spread()));
            }
        }
        Ok(format!("{place} = {}.select({}, {place});\n", self.mask(), value.spread()))
    }

    fn branch(&mut self, condition: Handle<Expression>, accept: &Block, reject: &Block) -> Result {
        let condition = self.value(condition)?;
        if condition.uniform {
            let (accept, reject) = (self.block(accept)?, self.block(reject)?);
            return Ok(format!("if {} {{\n{accept}}} else {{\n{reject}}}\n", condition.code));
        }
        let mut code = String::new();
        for (block, sign) in [(accept, ""), (reject, "!")].into_iter().filter(|(block, _)| !block.is_empty()) {
            let (outer, cost_before) = (self.mask(), self.cost);
            let inner = self.enter_region();
            let body = self.block(block)?;
            self.regions.pop();
            let guard =
                if self.cost - cost_before < CHEAP_BRANCH { String::new() } else { format!("if {inner}.any_true() ") };
            code += &format!("let {inner} = {outer} & {sign}{};\n{guard}{{\n{body}}}\n", condition.code);
        }
        Ok(code)
    }

    /// A `for` or `while` loop, which naga writes as `loop { ...; if condition {} else { break; } ... }`.
    fn repeat(&mut self, body: &Block, continuing: &Block) -> Result {
        let test = body.iter().enumerate().find_map(|(at, statement)| match statement {
            Statement::If { condition, accept, reject }
                if accept.is_empty() && matches!(reject[..], [Statement::Break]) =>
            {
                Some((at, *condition))
            }
            _ => None,
        });
        let (at, condition) = test.ok_or("a loop with no leading test; use for or while")?;
        self.cost += CHEAP_BRANCH;

        // The condition decides whether the loop is a region, and is itself inside the loop.
        let (loads, stores) = (self.loads.len(), self.stores.len());
        let mut head = self.block(&body[..at])?;
        let uniform = self.value(condition)?.uniform;
        let outer = self.mask();
        if !uniform {
            self.loads.truncate(loads);
            self.stores.truncate(stores);
            self.enter_region();
            head = self.block(&body[..at])?;
        }
        let (mask, condition) = (self.mask(), self.value(condition)?.code);
        let rest = self.block(&body[at + 1..])? + &self.block(continuing)?;
        if uniform {
            return Ok(format!("loop {{\n{head}if !{condition} {{ break; }}\n{rest}}}\n"));
        }
        self.regions.pop();
        Ok(format!(
            "let mut {mask} = {outer};\nloop {{\n{head}{mask} &= {condition};\nif !{mask}.any_true() {{ break; }}\n{rest}}}\n"
        ))
    }
}

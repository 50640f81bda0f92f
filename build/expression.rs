//! Translates expressions. The Rust that it writes calls `Lanes` in src/simd.rs.

use crate::body::Body;
use crate::machine::{Kind, Result};
use naga::{AddressSpace, BinaryOperator, Expression, Handle, Literal, MathFunction, TypeInner, UnaryOperator};

/// Rust code for a value. A `uniform` one is a plain scalar that holds for all lanes.
#[derive(Clone)]
pub struct Value {
    pub code: String,
    pub uniform: bool,
    kind: Kind,
}

impl Value {
    /// The code for one value in each lane.
    pub fn spread(&self) -> String {
        if self.uniform { self.kind.spread(&self.code) } else { self.code.clone() }
    }
}

fn literal(expression: &Expression) -> Result {
    match expression {
        Expression::Literal(Literal::F32(value)) => Ok(format!("R::from_f64({:?})", f64::from(*value))),
        Expression::Literal(Literal::U32(value)) => Ok(format!("{value}u32")),
        Expression::Literal(Literal::Bool(value)) => Ok(value.to_string()),
        other => Err(format!("the constant {other:?}")),
    }
}

impl<'a> Body<'a, '_> {
    fn type_of(&self, handle: Handle<Expression>) -> &'a TypeInner {
        let (module, info) = (self.functions.module, self.functions.info);
        info[self.handle][handle].ty.inner_with(&module.types)
    }

    /// Computes an expression into a Rust variable. Pointers wait for their load or store.
    pub fn emit(&mut self, handle: Handle<Expression>) -> Result {
        if self.type_of(handle).pointer_space().is_some() {
            return Ok(String::new());
        }
        let (code, uniform) = self.compute(handle)?;
        self.bind(handle, code, uniform)
    }

    pub fn bind(&mut self, handle: Handle<Expression>, code: String, uniform: bool) -> Result {
        let kind = Kind::of(self.type_of(handle))?;
        if matches!(kind, Kind::Vectors(_)) {
            return Err("a whole Vector as a value; loop over its elements".into());
        }
        let name = match self.function.named_expressions.get(&handle) {
            Some(name) => format!("{name}_{}", handle.index()),
            None => format!("e{}", handle.index()),
        };
        self.values.insert(handle, Value { code: name.clone(), uniform, kind });
        Ok(format!("let {name}: {} = {code};\n", kind.rust(uniform)))
    }

    pub fn value(&self, handle: Handle<Expression>) -> Result<Value> {
        if let Some(value) = self.values.get(&handle) {
            return Ok(value.clone());
        }
        let module = self.functions.module;
        let (code, uniform) = match &self.function.expressions[handle] {
            Expression::FunctionArgument(i) => (format!("a{i}"), self.uniform_arguments[*i as usize]),
            Expression::Override(_) => ("env.dimension".into(), true),
            Expression::Constant(name) => (literal(&module.global_expressions[module.constants[*name].init])?, true),
            other => (literal(other)?, true),
        };
        Ok(Value { code, uniform, kind: Kind::of(self.type_of(handle))? })
    }

    /// A variable, or an element of a private Vector.
    pub fn place(&self, pointer: Handle<Expression>) -> Result {
        match self.function.expressions[pointer] {
            Expression::LocalVariable(local) => Ok(format!("v{}", local.index())),
            Expression::GlobalVariable(global) => Ok(format!(
                "self.r#{}",
                self.functions.module.global_variables[global].name.as_deref().unwrap_or_default()
            )),
            Expression::Access { base, index } => match self.value(index)? {
                Value { code, uniform: true, .. } => Ok(format!("{}[{code} as usize]", self.place(base)?)),
                _ => Err("an index into a Vector that differs between chains".into()),
            },
            ref other => Err(format!("the pointer {other:?}")),
        }
    }

    fn load(&mut self, pointer: Handle<Expression>) -> Result<(String, bool)> {
        let module = self.functions.module;
        match (&self.function.expressions[pointer], self.type_of(pointer).pointer_space()) {
            (&Expression::AccessIndex { base, index }, Some(AddressSpace::Uniform)) => {
                let TypeInner::Pointer { base, .. } = self.type_of(base) else { return Err("nested settings".into()) };
                let TypeInner::Struct { members, .. } = &module.types[*base].inner else {
                    return Err("an array in the settings".into());
                };
                let member = &members[index as usize];
                let field = format!("env.settings.{}", member.name.as_deref().unwrap_or_default());
                let real = Kind::of_type(module, member.ty)? == Kind::Real;
                Ok((if real { format!("R::from_f64({field})") } else { field }, true))
            }
            (&Expression::Access { index, .. }, Some(AddressSpace::Storage { .. })) => Ok(match self.value(index)? {
                Value { code, uniform: true, .. } => (format!("env.table[{code} as usize]"), true),
                Value { code, .. } => (format!("lanes.gather(env.table, {code}, {})", self.mask()), false),
            }),
            (&Expression::LocalVariable(local), _) => {
                self.loads.push((local, self.regions.clone()));
                Ok((self.place(pointer)?, !self.varying.contains(&local)))
            }
            _ => Ok((self.place(pointer)?, false)),
        }
    }

    /// The operands' code, all uniform or else all spread, and which it is.
    fn operands(&self, handles: impl IntoIterator<Item = Handle<Expression>>) -> Result<(Vec<String>, bool)> {
        let values = handles.into_iter().map(|handle| self.value(handle)).collect::<Result<Vec<_>>>()?;
        let uniform = values.iter().all(|value| value.uniform);
        Ok((values.iter().map(|value| if uniform { value.code.clone() } else { value.spread() }).collect(), uniform))
    }

    fn compute(&mut self, handle: Handle<Expression>) -> Result<(String, bool)> {
        let kind = Kind::of(self.type_of(handle))?;
        match self.function.expressions[handle] {
            Expression::Load { pointer } => self.load(pointer),
            Expression::Unary { op, expr } => {
                let value = self.value(expr)?;
                match op {
                    UnaryOperator::Negate => Ok((format!("-{}", value.code), value.uniform)),
                    UnaryOperator::LogicalNot => Ok((format!("!{}", value.code), value.uniform)),
                    UnaryOperator::BitwiseNot => Err("the operator ~".into()),
                }
            }
            Expression::Binary { op, left, right } => self.binary(op, left, right),
            Expression::Select { condition, accept, reject } => {
                let (parts, uniform) = self.operands([condition, accept, reject])?;
                let [condition, accept, reject] = &parts[..] else { unreachable!() };
                Ok(match uniform {
                    true => (format!("if {condition} {{ {accept} }} else {{ {reject} }}"), true),
                    false => (format!("{condition}.select({accept}, {reject})"), false),
                })
            }
            Expression::As { expr, .. } => convert(&self.value(expr)?, kind),
            Expression::Math { fun, arg, arg1, arg2, .. } => {
                let (parts, uniform) = self.operands([Some(arg), arg1, arg2].into_iter().flatten())?;
                if uniform && kind == Kind::Word && matches!(fun, MathFunction::Min | MathFunction::Max) {
                    return Ok((math(fun, &parts)?, true));
                }
                let parts: Vec<_> =
                    parts.iter().map(|part| if uniform { kind.spread(part) } else { part.clone() }).collect();
                Ok((math(fun, &parts)?, false))
            }
            ref other => Err(format!("the expression {other:?}")),
        }
    }

    fn binary(
        &self,
        op: BinaryOperator,
        left: Handle<Expression>,
        right: Handle<Expression>,
    ) -> Result<(String, bool)> {
        use BinaryOperator::*;
        let (kind, shift) = (self.value(left)?.kind, self.value(right)?);
        let (parts, uniform) = self.operands([left, right])?;
        let (a, b) =
            (&parts[0], if matches!(op, ShiftLeft | ShiftRight) && shift.uniform { &shift.code } else { &parts[1] });
        let sign = naga::back::binary_operation_str(op);
        let code = match (op, kind, uniform) {
            (Divide | Modulo, Kind::Word, false) | (Modulo, Kind::Real, _) => return Err(format!("a varying {sign}")),
            (Add, Kind::Word, true) => format!("{a}.wrapping_add({b})"),
            (Subtract, Kind::Word, true) => format!("{a}.wrapping_sub({b})"),
            (Multiply, Kind::Word, true) => format!("{a}.wrapping_mul({b})"),
            (_, _, true) => format!("{a} {sign} {b}"),
            (Add | Subtract | Multiply | ShiftLeft, Kind::Word, _) => format!("lanes.wrap({a} {sign} {b})"),
            (Equal, ..) => format!("{a}.simd_eq({b})"),
            (NotEqual, ..) => format!("!{a}.simd_eq({b})"),
            (Less, ..) => format!("{a}.simd_lt({b})"),
            (LessEqual, ..) => format!("{a}.simd_le({b})"),
            (Greater, ..) => format!("{a}.simd_gt({b})"),
            (GreaterEqual, ..) => format!("{a}.simd_ge({b})"),
            (LogicalAnd, ..) => format!("{a} & {b}"),
            (LogicalOr, ..) => format!("{a} | {b}"),
            _ => format!("{a} {sign} {b}"),
        };
        Ok((code, uniform))
    }
}

fn convert(value: &Value, to: Kind) -> Result<(String, bool)> {
    let code = &value.code;
    let code = match (value.kind, to, value.uniform) {
        (from, to, _) if from == to => code.clone(),
        (Kind::Truth | Kind::Word, Kind::Real, true) => format!("R::from_f64(f64::from({code}))"),
        (Kind::Truth, Kind::Word, true) => format!("u32::from({code})"),
        (Kind::Real, Kind::Word, true) => format!("{code}.to_f64() as u32"),
        (Kind::Truth, Kind::Word, false) => format!("{code}.select(lanes.word(1), lanes.word(0))"),
        (Kind::Truth, Kind::Real, false) => format!("{code}.select(lanes.number(1.0), lanes.number(0.0))"),
        (Kind::Word, Kind::Real, false) => format!("R::from_words::<S>({code})"),
        (Kind::Real, Kind::Word, false) => format!("R::to_words::<S>({code})"),
        _ => return Err("a conversion to bool; compare instead".into()),
    };
    Ok((code, value.uniform))
}

fn math(function: MathFunction, parts: &[String]) -> Result {
    let method = match function {
        MathFunction::Exp => return Ok(format!("R::exp::<S>({})", parts[0])),
        MathFunction::Log => return Ok(format!("R::log::<S>({})", parts[0])),
        MathFunction::Sin => return Ok(format!("R::sin::<S>({})", parts[0])),
        MathFunction::Cos => return Ok(format!("R::cos::<S>({})", parts[0])),
        MathFunction::Abs => "abs",
        MathFunction::Floor => "floor",
        MathFunction::Fma => "mul_add",
        MathFunction::Max => "max",
        MathFunction::Min => "min",
        MathFunction::Sqrt => "sqrt",
        other => return Err(format!("the built-in {other:?}")),
    };
    Ok(format!("{}.{method}({})", parts[0], parts[1..].join(", ")))
}

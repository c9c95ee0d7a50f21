//! A safe layer over the few calls that the example needs. Dropping a handle frees it.

use std::ffi::{c_void, CStr, CString};
use std::marker::PhantomData;
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

#[repr(C)]
struct Message([c_char; 256]);

/// An rtree_matrix that borrows row-major doubles.
#[repr(C)]
pub struct Matrix<'a> {
    values: *const f64,
    rows: i64,
    cols: i64,
    row_stride: i64,
    col_stride: i64,
    kind: i64,
    borrowed: PhantomData<&'a [f64]>,
}

type Handle = *mut c_void;
type Text = *const c_char;

#[rustfmt::skip]
extern "C" {
    fn rtree_data_create(x: &Matrix, out: &mut Handle, err: &mut Message) -> i32;
    fn rtree_data_set(data: Handle, role: Text, values: &Matrix, err: &mut Message) -> i32;
    fn rtree_data_free(data: Handle);
    fn rtree_options_create(out: &mut Handle, err: &mut Message) -> i32;
    fn rtree_options_set_string(options: Handle, key: Text, value: Text, err: &mut Message) -> i32;
    fn rtree_options_free(options: Handle);
    fn rtree_forest_fit(data: Handle, options: Handle, out: &mut Handle, err: &mut Message) -> i32;
    fn rtree_forest_outputs(forest: Handle) -> i64;
    fn rtree_forest_predict(forest: Handle, x: &Matrix, options: *const c_void,
        estimates: *mut f64, std_errors: *mut f64, capacity: i64, err: &mut Message) -> i32;
    fn rtree_forest_average_effect(forest: Handle, data: Handle, options: *const c_void,
        estimates: *mut f64, std_errors: *mut f64, capacity: i64, err: &mut Message) -> i32;
    fn rtree_forest_free(forest: Handle);
}

#[derive(Debug)]
pub struct Error {
    pub status: i32,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

fn check(call: impl FnOnce(&mut Message) -> i32) -> Result<()> {
    let mut err = Message([0; 256]);
    match call(&mut err) {
        0 => Ok(()),
        status => {
            // The library always ends the message with a NUL.
            let message = unsafe { CStr::from_ptr(err.0.as_ptr()) }.to_string_lossy().into_owned();
            Err(Error { status, message })
        }
    }
}

fn text(value: &str) -> CString {
    CString::new(value).expect("a name has no NUL")
}

/// Runs a call that fills estimates and standard errors, and pairs them.
fn estimates(
    count: i64,
    call: impl FnOnce(*mut f64, *mut f64, &mut Message) -> i32,
) -> Result<Vec<(f64, f64)>> {
    let (mut values, mut errors) = (vec![0.0; count as usize], vec![0.0; count as usize]);
    check(|err| call(values.as_mut_ptr(), errors.as_mut_ptr(), err))?;
    Ok(values.into_iter().zip(errors).collect())
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f64], columns: usize) -> Self {
        assert!(columns > 0 && values.len() % columns == 0);
        let (rows, cols) = ((values.len() / columns) as i64, columns as i64);
        let (values, borrowed) = (values.as_ptr(), PhantomData);
        Matrix { values, rows, cols, row_stride: cols, col_stride: 1, kind: 0, borrowed }
    }
}

struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.1)(self.0) }
    }
}

/// Borrows its covariates, so the compiler keeps them alive and unchanged.
pub struct Data<'a>(Owned, PhantomData<&'a [f64]>);

impl<'a> Data<'a> {
    pub fn new(x: Matrix<'a>) -> Result<Self> {
        let mut data = Owned(null_mut(), rtree_data_free);
        check(|err| unsafe { rtree_data_create(&x, &mut data.0, err) })?;
        Ok(Data(data, PhantomData))
    }

    /// Copies one column.
    pub fn set(&mut self, role: &str, values: &[f64]) -> Result<()> {
        let (role, values) = (text(role), Matrix::new(values, 1));
        check(|err| unsafe { rtree_data_set(self.0 .0, role.as_ptr(), &values, err) })
    }
}

pub struct Forest(Owned);

impl Forest {
    pub fn fit(data: &Data, score: &str) -> Result<Self> {
        let mut options = Owned(null_mut(), rtree_options_free);
        let mut forest = Owned(null_mut(), rtree_forest_free);
        let (key, value) = (text("score"), text(score));
        unsafe {
            check(|err| rtree_options_create(&mut options.0, err))?;
            check(|err| rtree_options_set_string(options.0, key.as_ptr(), value.as_ptr(), err))?;
            check(|err| rtree_forest_fit(data.0 .0, options.0, &mut forest.0, err))?;
        }
        Ok(Forest(forest))
    }

    fn outputs(&self) -> i64 {
        unsafe { rtree_forest_outputs(self.0 .0) }
    }

    /// An estimate and its standard error for each row and output.
    pub fn predict(&self, x: &Matrix) -> Result<Vec<(f64, f64)>> {
        let count = x.rows * self.outputs();
        estimates(count, |values, errors, err| unsafe {
            rtree_forest_predict(self.0 .0, x, null(), values, errors, count, err)
        })
    }

    /// The same for the average of each output over the training data.
    pub fn average_effect(&self, data: &Data) -> Result<Vec<(f64, f64)>> {
        let count = self.outputs();
        estimates(count, |values, errors, err| unsafe {
            rtree_forest_average_effect(self.0 .0, data.0 .0, null(), values, errors, count, err)
        })
    }
}

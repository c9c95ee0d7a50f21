#include "base/float_environment.h"

#ifdef __x86_64__
static constexpr uint32_t MXCSR_FLAGS = 0x3f;
static constexpr uint32_t MXCSR_DEFAULT = 0x1f80; /* all exceptions masked, no FTZ or DAZ */
static constexpr uint16_t X87_FLAGS = 0x7f;
static constexpr uint16_t X87_SUMMARY_BITS = 0x8080; /* fldenv derives them from the others */
static constexpr uint16_t X87_DEFAULT_CONTROL = 0x37f;

static rt_float_environment read_registers(void)
{
    rt_float_environment current;
    __asm__ volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                     : "=m"(current.mxcsr), "=m"(current.x87_control), "=a"(current.x87_flags));
    current.x87_flags &= X87_FLAGS;
    return current;
}

static void write_registers(rt_float_environment current, rt_float_environment target)
{
    if (current.mxcsr != target.mxcsr)
        __asm__ volatile("ldmxcsr %0" : : "m"(target.mxcsr));
    if (current.x87_control == target.x87_control && current.x87_flags == target.x87_flags)
        return;
    /* Only fldenv can write the flags. Unlike fldcw, this sequence does not trap on a pending
     * exception, because fnstenv masks all exceptions. */
    struct {
        uint32_t control, status, others[5];
    } x87;
    __asm__ volatile("fnstenv %0" : "=m"(x87));
    x87.control = target.x87_control;
    x87.status = (x87.status & ~(uint32_t)(X87_FLAGS | X87_SUMMARY_BITS)) | target.x87_flags;
    __asm__ volatile("fldenv %0" : : "m"(x87));
}

void rt_reset_float_environment(rt_float_environment *saved)
{
    rt_float_environment current = *saved = read_registers();
    /* The library never reads the flags, so keeping them saves a write. */
    write_registers(current, (rt_float_environment){(current.mxcsr & MXCSR_FLAGS) | MXCSR_DEFAULT,
                                                    X87_DEFAULT_CONTROL, current.x87_flags});
}

void rt_restore_float_environment(const rt_float_environment *saved)
{
    write_registers(read_registers(), *saved);
}
#else
void rt_reset_float_environment(rt_float_environment *saved)
{
    (void)fegetenv(saved);
    (void)fesetenv(FE_DFL_ENV);
}

void rt_restore_float_environment(const rt_float_environment *saved)
{
    (void)fesetenv(saved);
}
#endif

#include "check.h"

#include <setjmp.h>
#include <stdarg.h>

static struct TCase {
    void (*before)(void), (*after)(void);
    int passed, failed;
    jmp_buf failure_jump;
} test_case;

TCase *tcase_create(const char *name)
{
    (void)name;
    return &test_case;
}

void tcase_add_checked_fixture(TCase *tests, void (*before)(void), void (*after)(void))
{
    tests->before = before;
    tests->after = after;
}

static void run_test(TCase *tests, void (*test)(int), const char *name, int index)
{
    if (tests->before)
        tests->before();
    if (setjmp(tests->failure_jump) == 0) {
        test(index);
        tests->passed++;
    } else {
        printf(" (in %s:%d)\n", name, index);
        tests->failed++;
    }
    if (tests->after)
        tests->after();
}

void tcase_add_range(TCase *tests, void (*test)(int), const char *name, int first, int end)
{
    for (int index = first; index < end; index++)
        run_test(tests, test, name, index);
}

int srunner_ntests_failed(SRunner *runner)
{
    printf("%d passed, %d failed\n", runner->passed, runner->failed);
    return runner->failed;
}

void ck_fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    va_end(arguments);
    longjmp(test_case.failure_jump, 1);
}

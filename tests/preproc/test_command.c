/* The jfpp command, whose path is the first argument, run by the shell in a fresh directory. */
#include "check.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char output[4096];

/* Returns the exit status, and leaves standard output and standard error in `output`. In a cross
 * build, Meson names the emulator. */
static int shell(const char *script) {
    char line[1024];
    snprintf(line, sizeof line, "exec 2>&1; jfpp() { $MESON_EXE_WRAPPER \"$JFPP\" \"$@\"; }; %s",
             script);
    FILE *stream = popen(line, "r");
    if (!stream)
        return -1;
    output[fread(output, 1, sizeof output - 1, stream)] = '\0';
    int status = pclose(stream);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void standard_input(void) {
    CHECK(shell("printf '@A @B [@C] @E' | jfpp -DA -D B=x=y -DC= -DE=1 -DE=2") == 0);
    CHECK_TEXT(output, "1 x=y [] 2");
    CHECK(shell("jfpp </dev/null") == 0);
    CHECK_TEXT(output, "");
}

static void files(void) {
    CHECK(shell("printf '@define(K,1);' >a; printf b | jfpp a - a -o joined") == 0);
    CHECK_TEXT(output, "");
    CHECK(shell("cat joined") == 0);
    CHECK_TEXT(output, "#define K 1;b#define K 1;");
    CHECK(shell("yes @N | head -n 100000 | jfpp -DN=7 | grep -cx 7") == 0);
    CHECK_TEXT(output, "100000\n");
}

static void search_path(void) {
    CHECK(shell("mkdir one two own; printf 1 >one/t; printf 2 >two/t; printf 2 >two/u;"
                "printf 3 >own/u; printf 3 >own/v; printf '@include(t)@include(u)@include(v)' "
                ">own/main; jfpp -I absent -I one -Itwo/ own/main") == 0);
    CHECK_TEXT(output, "123");
    CHECK(shell("printf '@include(one/t)@include(%s/two/t)' \"$PWD\" | jfpp") == 0);
    CHECK_TEXT(output, "12");
    CHECK(shell("printf '@include(one)' | jfpp") == 1);
    CHECK_CONTAINS(output, "jfpp: one: Is a directory");
}

static void failures_write_nothing(void) {
    CHECK(shell("printf kept >out; printf fine >good; printf 'a\\n @b' >bad;"
                "jfpp good bad -o out") == 1);
    CHECK_TEXT(output, "bad:2:2: error: unknown name 'b'\n     @b\n     ^\n");
    CHECK(shell("cat out") == 0);
    CHECK_TEXT(output, "kept");
    CHECK(shell("jfpp absent") == 1);
    CHECK_TEXT(output, "jfpp: absent: No such file or directory\n");
    CHECK(shell("printf 'a\\0b' | jfpp") == 1);
    CHECK_CONTAINS(output, "NUL byte");
    CHECK(shell("jfpp good -o absent/out") == 1);
    CHECK_CONTAINS(output, "jfpp: absent/out: ");
    CHECK(shell("jfpp good >&-") == 1);
    CHECK_CONTAINS(output, "jfpp: <stdout>: ");
}

static void usage(void) {
    CHECK(shell("jfpp --help") == 0);
    CHECK_CONTAINS(output, "Usage: jfpp");
    CHECK(shell("jfpp --nonsense") == 2);
    CHECK_CONTAINS(output, "jfpp --help");
    CHECK(shell("jfpp -o") == 2);
    CHECK(shell("jfpp -D =1") == 2);
    CHECK_CONTAINS(output, "-D needs a name");
}

int main(int argc, char **argv) {
    char directory[] = "jfpp-test-XXXXXX";
    char *program = argc == 2 ? realpath(argv[1], NULL) : NULL;
    bool ready = program && !setenv("JFPP", program, 1) && mkdtemp(directory) &&
                 !setenv("SCRATCH", directory, 1) && !chdir(directory);
    free(program);
    if (!ready) {
        perror("test_command JFPP");
        return EXIT_FAILURE;
    }
    RUN(standard_input);
    RUN(files);
    RUN(search_path);
    RUN(failures_write_nothing);
    RUN(usage);
    CHECK(shell("cd .. && rm -r \"$SCRATCH\"") == 0);
    return finish();
}

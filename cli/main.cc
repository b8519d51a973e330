#include "cli/program.h"

int main(int argc, char** argv) { return qcast::cli::Main(argc, argv); }

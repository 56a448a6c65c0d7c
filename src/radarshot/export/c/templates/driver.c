/* Identifies the echoes in echoes.bin. For each, results.bin gets the class index, the novelty and the
 * probabilities, as floats. The compiler must include the model's header first. */

#include <stdio.h>

int main(void) {
    static float echo[RADARSHOT_ECHO_SIZE], row[2 + RADARSHOT_CLASS_COUNT];
    FILE *echoes = fopen("echoes.bin", "rb"), *results = fopen("results.bin", "wb");
    if (!echoes || !results) {
        return 1;
    }
    while (fread(echo, sizeof echo, 1, echoes) == 1) {
        row[0] = (float)radarshot_identify(echo, row + 2, row + 1);
        fwrite(row, sizeof row, 1, results);
    }
    return fclose(results);
}

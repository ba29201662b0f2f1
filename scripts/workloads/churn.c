/* Little else than malloc and free: builds and drops trees of short strings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *children[2];
    char *text;
};

static struct node *build(unsigned depth, unsigned number)
{
    if (!depth)
        return NULL;
    struct node *node = malloc(sizeof *node);
    /* With many sizes for each stack, heaptrack takes minutes, which would flatter errbar. */
    const size_t size = 16u << number % 4;
    node->text = memset(malloc(size), (int)number, size);
    for (unsigned side = 0; side < 2; side++)
        node->children[side] = build(depth - 1, 2 * number + side);
    return node;
}

static long drop(struct node *node)
{
    if (!node)
        return 0;
    const long sum = *node->text + drop(node->children[0]) + drop(node->children[1]);
    free(node->text);
    free(node);
    return sum;
}

int main(void)
{
    long sum = 0;
    for (unsigned round = 0; round < 5000; round++)
        sum += drop(build(10, round));
    printf("%ld\n", sum);
}

__attribute__((reqd_work_group_size(WORKSIZE, 1, 1)))
kernel void add(global const uint *a, global const uint *b, global uint *sum)
{
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
    if (i == 0)
        printf("a = %u\nb = %u\n", a[i], b[i]);
}

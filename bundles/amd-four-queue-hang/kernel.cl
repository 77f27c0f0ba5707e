kernel void add(global const uint *step, global uint *total)
{
    size_t i = get_global_id(0);
    total[i] += step[i];
}

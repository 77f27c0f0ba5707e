class Scale {
public:
    int factor;
    int apply(int value) { return factor * value; }
};

kernel void triple(global int *values)
{
    Scale scale;
    scale.factor = 3;
    size_t i = get_global_id(0);
    values[i] = scale.apply(values[i]);
}

// Template-heavy C++: work for a compiler, and when run, a spread of inlined code.
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <int N> struct Record {
    std::string name;
    long values[N];
    bool operator<(const Record &other) const
    {
        return values[N - 1] < other.values[N - 1];
    }
};

template <int N> long exercise(int size)
{
    std::vector<Record<N>> records;
    for (int i = 0; i < size; i++) {
        std::ostringstream name;
        name << "record-" << i * 7919 % size;
        records.push_back({name.str(), {}});
        records.back().values[N - 1] = i * 31 % 1009;
    }
    std::stable_sort(records.begin(), records.end());
    std::map<Record<N>, int> ordered;
    std::unordered_map<std::string, Record<N>> named;
    const std::regex pattern("[a-z]+-([0-9]*7)");
    for (const auto &record : records) {
        ordered[record] += std::regex_match(record.name, pattern);
        named[record.name] = record;
    }
    const long sum = static_cast<long>(ordered.size() + named.size());
    if constexpr (N > 1)
        return sum + exercise<N - 1>(size);
    return sum;
}

extern "C" long exercise_all(int size)
{
    return exercise<6>(size);
}
